"""Loads the compiled extensions and registers their FFI targets with JAX."""

import importlib
import importlib.util
import re
from pathlib import Path
from types import ModuleType

import jax
import jaxlib.version

# The CUDA kernels copy to shared memory asynchronously, which came with Ampere.
MIN_COMPUTE_CAPABILITY = 8.0

HOW_TO_GET_CUDA = (
    "To build the CUDA kernels, reinstall from the source folder with "
    "`JAX_BARACUDA_CUDA=ON pip install --force-reinstall --no-deps .`, which uses the CUDA "
    "toolkit's nvcc if it is on the PATH and NVIDIA's compiler wheels otherwise."
)


_REBUILD = (
    "in the source folder, run `pip install scikit-build-core nanobind cmake ninja` and then "
    "`pip install --force-reinstall --no-deps --no-build-isolation .`."
)


def native_platforms() -> tuple[str, ...]:
    """Returns the platforms that this build has kernels for.

    The answer describes the build, not the machine: `"cuda"` is listed whether or not a GPU is
    present.

    Examples:
        >>> "cpu" in jb.native_platforms()
        True
    """
    return tuple(EXTENSIONS)


def export_checks() -> tuple[jax.export.DisabledSafetyCheck, ...]:
    """Returns what `jax.export.export` needs as `disabled_checks` to store the library's calls.

    There is one for each FFI target of this release. A program that was exported with them runs in
    any process that has imported this release or a later one.

    Examples:
        >>> runs = jax.jit(jb.unique_consecutive)
        >>> export = jax.export.export(runs, platforms=["cpu"], disabled_checks=jb.export_checks())
        >>> "jax_baracuda_unique_consecutive_v1" in export(jnp.ones(3)).mlir_module()
        True
    """
    return tuple(map(jax.export.DisabledSafetyCheck.custom_call, EXTENSIONS["cpu"].handlers()))


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def _load(name: str) -> ModuleType | None:
    """Imports an extension, or returns None if it was not built. A broken one raises."""
    qualified = f"jax_baracuda.{name}"
    if importlib.util.find_spec(qualified) is None:
        return None
    extension = importlib.import_module(qualified)
    # One handler built with newer headers would stop JAX's whole backend from starting.
    if _release(extension.jaxlib_version) > _release(jaxlib.version.__version__):
        raise ImportError(
            f"jax_baracuda was built with the headers of jaxlib {extension.jaxlib_version}, which "
            f"the installed jaxlib {jaxlib.version.__version__} may reject. Upgrade jax and "
            f"jaxlib, or build for the installed one: {_REBUILD}"
        )
    return extension


def _check_not_too_old(cpu: ModuleType) -> None:
    """Only XLA knows the oldest headers that it takes, and `jax.ffi` would ask it too late."""
    runtime, handler = importlib.import_module("jaxlib._jax"), next(iter(cpu.handlers().values()))
    try:
        runtime.register_custom_call_target("jax_baracuda_probe", handler, "Host", 1)
    except jax.errors.JaxRuntimeError as error:
        raise ImportError(
            f"jax_baracuda was built with the headers of jaxlib {cpu.jaxlib_version}, which are "
            f"too old for the installed jaxlib {jaxlib.version.__version__}. Build for that one: "
            + _REBUILD
        ) from error


def _load_all() -> dict[str, ModuleType]:
    cpu = _load("_cpu")
    if cpu is None:
        raise ImportError(
            f"jax_baracuda was imported from {Path(__file__).parents[1]}, which holds no compiled "
            "kernels. If that is a source checkout, it hides the installed package: run from "
            "another folder, or with `python -P`, or install it with `pip install -e .`."
        )
    if cpu.processor_has_avx2():
        cpu = _load("_cpu_avx2") or cpu
    _check_not_too_old(cpu)
    cuda = _load("_cuda")
    return {"cpu": cpu} if cuda is None else {"cpu": cpu, "cuda": cuda}


def _register(extensions: dict[str, ModuleType]) -> None:
    for platform, extension in extensions.items():
        for target, handler in extension.handlers().items():
            jax.ffi.register_ffi_target(target, handler, {"cuda": "CUDA"}.get(platform, platform))
    for target in extensions["cpu"].handlers():
        jax.ffi.register_ffi_target_as_batch_partitionable(target)


EXTENSIONS = _load_all()
__version__: str = EXTENSIONS["cpu"].version
_register(EXTENSIONS)
