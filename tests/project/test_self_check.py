"""`python -m jax_baracuda`, and the stubs that describe the extensions."""

import ast
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest

import jax_baracuda as jb
from jax_baracuda import __main__ as self_check
from jax_baracuda._primitive.extensions import EXTENSIONS


def run_module(**environment):
    search_path = str(Path(jb.__file__).parents[1])
    return subprocess.run(
        [sys.executable, "-P", "-m", "jax_baracuda"],
        env=os.environ | {"PYTHONPATH": search_path} | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.fixture
def only_device(monkeypatch):
    """Shows the check one CPU device, under a platform name of the test's choice."""

    def pretend(name, capability="9.0"):
        device = jax.local_devices(backend="cpu")[0]
        monkeypatch.setattr(type(device), "compute_capability", capability, raising=False)
        monkeypatch.setattr(self_check, "_devices", lambda: [(name, device)])

    return pretend


def test_reports_versions_and_checks_the_device(platform):
    done = run_module(JAX_PLATFORMS=platform)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"jax-baracuda {jb.__version__}" in done.stdout
    assert f"jax {jax.__version__}" in done.stdout
    assert f"Kernels for {platform}: _" in done.stdout
    assert "native: every operation is right" in done.stdout


def test_platform_that_jax_lacks_gives_advice_and_no_traceback():
    done = run_module(JAX_PLATFORMS="abacus")
    assert done.returncode == 1
    assert "JAX cannot start" in done.stdout
    assert "Traceback" not in done.stderr


def test_wrong_result_and_error_are_both_reported(monkeypatch, only_device, capsys):
    only_device("cpu")
    monkeypatch.setattr(jb, "flip", lambda x, implementation: x)
    monkeypatch.setattr(jb, "cast", lambda x, **_: 1 / 0)
    assert self_check.main([]) == 1
    printed = capsys.readouterr().out
    assert "flip gave a wrong result" in printed
    assert "cast raised ZeroDivisionError" in printed
    assert "repeat" not in printed.partition("FAILED")[2]


def test_gpu_without_kernels_is_told_how_to_get_them(monkeypatch, only_device, capsys):
    only_device("cuda")
    monkeypatch.setattr(self_check, "EXTENSIONS", {"cpu": EXTENSIONS["cpu"]})
    assert self_check.main([]) == 1
    printed = capsys.readouterr().out
    assert "plain XLA: every operation is right" in printed
    assert "JAX_BARACUDA_CUDA=ON" in printed


def test_old_gpu_is_checked_with_plain_xla_and_told_why(monkeypatch, only_device, capsys):
    only_device("cuda", "7.5")
    monkeypatch.setitem(EXTENSIONS, "cuda", EXTENSIONS["cpu"])
    monkeypatch.setattr(self_check, "_failures", lambda _, how: [how] * (how != "xla"))
    assert self_check.main([]) == 1
    printed = capsys.readouterr().out
    assert "plain XLA: every operation is right" in printed
    assert "need compute capability 8.0" in printed
    assert "JAX_BARACUDA_CUDA" not in printed


def test_driver_without_a_gpu_in_jax_is_pointed_out(monkeypatch, capsys):
    monkeypatch.setattr(self_check, "_devices", list)
    monkeypatch.setattr(self_check.shutil, "which", lambda name: name)
    assert self_check.main([]) == 0
    assert "jax[cuda13]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("capability", "failure", "advice"),
    [
        ("8.6", "no kernel image is available", "CUDAARCHS=86"),
        ("9.0", "CUDA driver version is insufficient", "Upgrade the driver"),
        ("9.0", "flip gave a wrong result", "report this output"),
    ],
)
def test_failure_on_a_gpu_gets_its_own_remedy(capability, failure, advice):
    assert advice in self_check._remedy(SimpleNamespace(compute_capability=capability), [failure])


@pytest.mark.parametrize("extension", EXTENSIONS.values(), ids=list(EXTENSIONS))
def test_stub_names_all_that_its_extension_exports(extension):
    folder = Path(jb.__file__).parent
    assert (folder / "py.typed").exists()
    stub = ast.parse((folder / f"{extension.__name__.rpartition('.')[2]}.pyi").read_text())
    declared = set()
    for node in stub.body:
        match node:
            case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                declared.add(name)
            case ast.ImportFrom(module="jax_baracuda._cpu"):
                declared.update(alias.asname for alias in node.names)
    assert {name for name in declared ^ set(dir(extension)) if name[0] != "_"} == set()
