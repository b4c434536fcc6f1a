"""The public names, their signatures and examples, `Runs` and `Groups`."""

import ctypes
import dataclasses
import doctest
import inspect
import re
import tomllib
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from operations import EXAMPLES
from packaging.requirements import Requirement
from segment_operations import SEGMENT_EXAMPLES
from selection_operations import SELECTION_EXAMPLES

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("on_cpu")

ENCODER = (
    "(x, *, axis=-1, size=None, where=None, fill_value=0, equal_nan={}, return_index=False, "
    "return_inverse=False, implementation=None)"
)
SIGNATURES = {
    "flip": "(x, axis=None, *, inplace=False, implementation=None)",
    "repeat": "(x, repeats, *, implementation=None)",
    "tile": "(x, reps, *, implementation=None)",
    "cast": "(x, dtype, *, saturate=False, implementation=None)",
    "unique_consecutive": ENCODER.format(False),
    "unique": ENCODER.format(True),
    "repeat_interleave": "(x, counts, axis=None, *, size=None, fill_value=0, implementation=None)",
    "segment_reduce": (
        "(x, op, *, counts, starts=None, order=None, axis=0, fill_value=None, implementation=None)"
    ),
    "segment_softmax": "(x, *, counts, starts=None, axis=0, implementation=None)",
    "segment_scan": (
        "(x, op='sum', *, counts, starts=None, axis=0, reverse=False, implementation=None)"
    ),
    "segment_index": "(counts, *, size=None, implementation=None)",
    "compress": "(x, *, where, axis=0, size=None, fill_value=0, implementation=None)",
    "true_indices": "(mask, *, size=None, implementation=None)",
    "group_by": "(keys, num_groups, *, return_inverse=False, implementation=None)",
    "segment_sum": (
        "(data, segment_ids, num_segments=None, indices_are_sorted=False, *, implementation=None)"
    ),
    "explain": "(fn, *args, platform=None)",
    "native_platforms": "()",
    "export_checks": "()",
}


def test_only_the_promised_names_are_public():
    promised = {*SIGNATURES, "Runs", "Groups", "Plan"}
    assert {name for name in dir(jb) if not name.startswith("_")} == promised
    assert set(jb.__all__) == promised | {"__version__"}
    assert re.match(r"\d+\.\d+\.\d+", jb.__version__)
    assert jb.native_platforms() in [("cpu",), ("cpu", "cuda")]


def test_every_operation_goes_through_the_shared_tests():
    operations = {name for name in SIGNATURES if "implementation" in SIGNATURES[name]}
    examples = *EXAMPLES, *SEGMENT_EXAMPLES, *SELECTION_EXAMPLES
    assert operations - {each.name for each in examples} == {"tile"}  # It is `repeat`.


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_is_as_promised(name):
    parameters = inspect.signature(getattr(jb, name)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == SIGNATURES[name]


@pytest.mark.parametrize("name", [*SIGNATURES, "Runs", "Groups"])
def test_docstring_examples_are_right(name):
    namespace = {"jax": jax, "jnp": jnp, "jb": jb}
    test = doctest.DocTestParser().get_doctest(getattr(jb, name).__doc__, namespace, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted > failed == 0


def test_package_imports_nothing_private_from_jax():
    sources = list(Path(jb.__file__).parent.rglob("*.py"))
    assert sources
    assert [path.name for path in sources if re.search(r"\b_src\b", path.read_text())] == []


def test_checkout_without_compiled_kernels_fails_to_import_and_says_why(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"no compiled kernels.*python -P"):
        jb._primitive.extensions._load_all()


def test_kernels_built_for_a_newer_jaxlib_are_refused(monkeypatch):
    monkeypatch.setattr("jaxlib.version.__version__", "0.9.12")
    with pytest.raises(ImportError, match=r"jaxlib 0\.9\.12 .* Upgrade"):
        jb._primitive.extensions._load("_cpu")


def test_runs_unpack_as_values_counts_and_number():
    runs = jb.unique_consecutive(jnp.array([7, 7, 8]))
    assert [each.tolist() for each in runs] == [[7, 8, 0], [2, 1, 0], 2]
    assert (runs.index, runs.inverse) == (None, None)


@pytest.mark.parametrize("option", ["return_index", "return_inverse"])
def test_runs_with_more_fields_refuse_to_unpack(option):
    runs = jb.unique_consecutive(jnp.array([7, 7, 8]), **{option: True})
    with pytest.raises(TypeError, match="values, counts, num_runs, index and inverse"):
        _, _, _ = runs


def test_runs_are_an_immutable_pytree():
    runs = jb.unique_consecutive(jnp.array([7, 7, 8]), return_inverse=True)
    lists = jax.tree.map(lambda x: x.tolist(), runs)
    assert isinstance(lists, jb.Runs)
    assert (lists.counts, lists.index, lists.inverse) == ([2, 1, 0], None, [0, 0, 1])
    with pytest.raises(dataclasses.FrozenInstanceError):
        runs.values = None


def test_headers_that_xla_no_longer_takes_are_refused_with_a_remedy():
    """The handler tells XLA's query that it was built for version 0.0 of the interface."""
    words = ctypes.POINTER(ctypes.c_void_p)

    @ctypes.CFUNCTYPE(ctypes.c_void_p, words)
    def handler(call_frame):
        extension = ctypes.cast(call_frame[1], words)
        metadata = ctypes.cast(extension[3], ctypes.POINTER(ctypes.c_int))
        metadata[6] = metadata[7] = 0

    ancient = types.SimpleNamespace(
        handlers=lambda: {"": jax.ffi.pycapsule(handler)}, jaxlib_version="0.4.1"
    )
    with pytest.raises(
        ImportError, match=r"jaxlib 0\.4\.1, which are too old.*--no-build-isolation"
    ):
        jb._primitive.extensions._check_not_too_old(ancient)


@pytest.mark.parametrize(
    ("python", "oldest"),
    [("3.11", "0.10.2"), ("3.14", "0.10.2"), ("3.15", "0.11.1"), ("3.19", None)],
)
def test_build_asks_for_one_jaxlib_that_the_python_has(python, oldest):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    (wanted,) = [
        each.specifier
        for each in map(Requirement, project["build-system"]["requires"])
        if each.name == "jaxlib"
        and (not each.marker or each.marker.evaluate({"python_version": python}))
    ]
    assert list(wanted.filter(["0.10.2", "0.11.1", "1.7"])) == (
        [oldest] if oldest else ["0.11.1", "1.7"]
    )
