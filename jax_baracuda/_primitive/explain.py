"""`explain`: what the native kernels would do for a program."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir

from jax_baracuda._arguments.arrays import describe
from jax_baracuda._primitive import extensions, lowering


@dataclasses.dataclass(frozen=True, repr=False)
class Plan:
    """How one native call runs. The kernels' names and the planner's choices may change.

    Attributes:
        op: The operation, with `_grad` appended for a backward kernel.
        platform: `"cpu"` or `"cuda"`.
        kernel: The function that does the work, as a profiler names it. Small kernels may run
            before or after it.
        shape: The problem's shape after unit axes are dropped and like neighbours merged.
        index_bits: The width of the kernel's offsets into the arrays. `flip`, `repeat` and its
            gradient use 32 bits where that is enough, and the others always use 64.
        vector_bytes: The width of the kernel's accesses to memory.
        workspace_bytes: The scratch memory that the call reserves.
        accumulator: The dtype in which sums are formed, or `None` if there are none.
        bit_exact: Whether the result is the same on every platform and implementation.
        deterministic: Whether it repeats bit for bit for one shape, device and release.
        fuses: Whether the kernel runs only if XLA leaves the call alone. If XLA fuses the call
            with its neighbours, no kernel of the library runs for it.
    """

    op: str
    platform: str
    kernel: str
    shape: tuple[int, ...]
    index_bits: int
    vector_bytes: int
    workspace_bytes: int
    accumulator: np.dtype | None
    bit_exact: bool
    deterministic: bool
    fuses: bool = False

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


def explain(fn: Callable[..., Any], *args: Any, platform: str | None = None) -> list[Plan]:
    """Traces a function without running it, and returns a `Plan` for each native call in it.

    The answer comes from the planner that the handlers use. Shapes are global, except inside
    `shard_map`. A call whose result is unused is left out, and one in a loop is listed once.

    Args:
        fn: A function that `jax.jit` can trace.
        *args: Its arguments, with arrays or `jax.ShapeDtypeStruct`s as leaves.
        platform: The platform to plan for, by default JAX's. `"cuda"` needs a build with CUDA
            kernels, but no GPU.

    Returns:
        The plans, in program order.

    Examples:
        >>> x = jax.ShapeDtypeStruct((8, 1, 16, 32), jnp.float32)
        >>> [(plan.op, plan.shape) for plan in jb.explain(lambda x: jb.flip(x, -1), x)]
        [('flip', (128, 32))]
    """
    if not callable(fn):
        raise TypeError(f"explain: `fn` must be a function of `args`, got {describe(fn)}.")
    if platform is not None and platform not in extensions.native_platforms():
        raise ValueError(
            f"explain: `platform` must be one of {extensions.native_platforms()}, which this "
            f"build has kernels for, got {describe(platform)}. "
            + (extensions.HOW_TO_GET_CUDA if platform == "cuda" else "")
        )
    platform = platform or _default_platform()
    # A function of its own has a trace of its own.
    traced = jax.jit(functools.wraps(fn, updated=())(lambda *args: fn(*args))).trace(*args)
    module: Any = lowering.lower_for_planning(traced, platform)
    functions = {op.sym_name.value: op for op in module.body if op.operation.name == "func.func"}
    return [_plan(call, platform) for call in _native_calls(functions["main"], functions)]


def _default_platform() -> str:
    default = jax.config.jax_default_device  # type: ignore[attr-defined, unused-ignore]
    backend = (
        default if hasattr(default, "client") else jax.local_devices(backend=default)[0]
    ).client
    if backend.platform != "gpu":
        return backend.platform
    return "cuda" if "cuda" in backend.platform_version else "rocm"


def _native_calls(parent: Any, functions: dict[str, Any]) -> Iterator[Any]:
    for op in (op for region in parent.regions for block in region for op in block):
        if op.operation.name == "func.call":
            yield from _native_calls(functions[op.callee.value], functions)
        elif op.operation.name != "stablehlo.custom_call":
            yield from _native_calls(op, functions)
        elif op.call_target_name.value in extensions.EXTENSIONS["cpu"].handlers():
            yield op


def _plan(call: Any, platform: str) -> Plan:
    if not all(value.type.has_static_shape for value in (*call.operands, *call.results)):
        raise ValueError("explain: `args` have symbolic shapes. Plans need concrete ones.")
    config = call.attributes["mhlo.backend_config"]
    fields = extensions.EXTENSIONS[platform].plan(
        call.call_target_name.value,
        [_array_type(value) for value in call.operands],
        [_array_type(value) for value in call.results],
        {entry.name: _integers(entry.attr) for entry in config},
        bool(call.output_operand_aliases),
    )
    fields["shape"] = tuple(fields["shape"])
    fields["accumulator"] = np.dtype(fields["accumulator"]) if fields["accumulator"] else None
    return Plan(platform=platform, fuses=lowering.FUSES in call.attributes, **fields)


def _array_type(value: Any) -> tuple[str, list[int]]:
    """The dtype, as the planner names it, and the shape."""
    name = str(value.type.element_type)
    if name.startswith("f8"):
        return f"float8_{name[2:].lower()}", value.type.shape
    special = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}
    kind = name.rstrip("0123456789")
    kinds = {"i": "int", "ui": "uint", "f": "float", "bf": "bfloat"}
    return special.get(name) or kinds[kind] + name[len(kind) :], value.type.shape


def _integers(attribute: Any) -> list[int]:
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr):
        return [int(attribute.value)]
    return [int(each) for each in attribute]
