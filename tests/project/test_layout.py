"""Imports and includes point one way."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE, NATIVE = ROOT / "jax_baracuda", ROOT / "ffi"
LAYERS = ["_numerics", "_arguments", "_primitive", "_ops", "__init__.py", "__main__.py"]


def imports_of(path):
    """The package's modules that a module imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            if name.partition(".")[0] == PACKAGE.name:
                yield module_at(ROOT.joinpath(*name.split(".")))


def module_at(place):
    """The file of the module that `place` names, or that holds what it names."""
    files = (place.with_suffix(".py"), place / "__init__.py")
    return next((file for file in files if file.exists()), None) or module_at(place.parent)


def may_import(importer, imported):
    own, other = (LAYERS.index(path.relative_to(PACKAGE).parts[0]) for path in (importer, imported))
    return other <= own


def may_include(includer, included):
    """Both are paths within ffi/."""
    (top, *inner, _), (other, *other_inner, _) = includer.split("/"), included.split("/")
    if top == "xla":
        return other != "ops" or len(other_inner) == 1
    if other == "ops":
        return top == "ops" and other_inner in (inner, inner[:1])
    if other in ("cpu", "cuda") and top == "ops":
        # A family's tuning may read a back end's sizes. Its plan knows neither.
        return inner[1:] in ([other], ["tuning"])
    return other in (top, "base")


def native_sources():
    sources = {
        path.relative_to(NATIVE).as_posix(): path.read_text()
        for path in NATIVE.rglob("*")
        if path.suffix in (".h", ".cc", ".cu", ".cuh")
    }
    assert sources
    return sources


def test_python_imports_go_down_the_layers_and_form_no_cycle():
    graph = {path: set(imports_of(path)) for path in PACKAGE.rglob("*.py")}
    edges = [(path, other) for path, others in graph.items() for other in others]
    assert edges
    assert [edge for edge in edges if not may_import(*edge)] == []
    graphlib.TopologicalSorter(graph).prepare()


def test_includes_go_from_a_family_to_a_back_end_to_base():
    """So a change to one family's plan rebuilds no other family's kernels."""
    sources = native_sources()
    edges = [
        (path, included)
        for path, text in sources.items()
        for included in re.findall(r'#include "(.*)"', text)
        if not (path.startswith("xla/") and included.startswith("xla/ffi/"))
    ]
    assert [edge for edge in edges if edge[1] not in sources or not may_include(*edge)] == []


def test_only_the_handlers_folder_includes_xla_or_python():
    pattern = re.compile(r'#include [<"](xla/ffi|nanobind|Python)')
    users = {
        path.partition("/")[0] for path, text in native_sources().items() if pattern.search(text)
    }
    assert users == {"xla"}


@pytest.mark.parametrize(
    ("includer", "included"),
    [
        ("ops/sort/cuda/sort.cu", "ops/encode/encode.h"),
        ("ops/sort/cuda/sort.cu", "xla/targets.h"),
        ("ops/sort/cuda/sort.cu", "cpu/threads.h"),
        ("ops/sort/sort.h", "cuda/stream.h"),
        ("ops/sort/sort.h", "ops/sort/cpu/sort_row.h"),
        ("cuda/run_heads.cuh", "ops/encode/encode.h"),
        ("cuda/block.cuh", "cpu/threads.h"),
        ("base/call.h", "cuda/sizes.h"),
    ],
)
def test_include_against_the_direction_is_refused(includer, included):
    assert not may_include(includer, included)
