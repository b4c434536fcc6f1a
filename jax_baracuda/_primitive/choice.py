"""The one place that decides whether a call runs a kernel."""

import enum
import functools
import warnings
from collections.abc import Sequence

from jax.core import ShapedArray

from jax_baracuda._numerics import dtypes, machine
from jax_baracuda._primitive import extensions, sharding
from jax_baracuda._primitive.fusing import FusingOperation
from jax_baracuda._primitive.operation import Operation


class Route(enum.Enum):
    XLA = enum.auto()
    KERNEL = enum.auto()
    # The XLA form, and the kernel in its place if XLA leaves it alone.
    FUSING = enum.auto()


def choose(
    op: Operation,
    operands: Sequence[ShapedArray],
    results: Sequence[ShapedArray],
    platform: str | None,
) -> Route:
    """Raises where "native" cannot be had. `platform` is None while it is not yet known."""
    x, is_native = operands[0], op.implementation == "native"
    if dtypes.is_prng_key(x.dtype):  # A kernel would take their hidden last axis for the row.
        raise TypeError(
            f"{op.function}: `x` holds PRNG keys, of dtype {x.dtype}. Pass jax.random.key_data(x)."
        )
    if op.implementation == "xla" or (not is_native and op.changes_nothing(x.dtype)):
        return Route.XLA
    if (dtype := op.unsupported_dtype(x.dtype)) is not None:
        if is_native:
            raise TypeError(_refusal(op, f"there is no kernel for {dtype}"))
        return Route.XLA
    if (shape := op.unsupported_shape(op.split(operands)[1][0])) is not None:
        if is_native:
            raise ValueError(_refusal(op, f"there is no kernel for {shape}"))
        return Route.XLA
    if platform == "cuda" and (cause := _gpu_too_old(is_native)) is not None:
        if is_native:
            raise ValueError(_refusal(op, cause))
        _warn_of_old_gpu(cause)
        return Route.XLA
    if platform is not None and platform not in extensions.EXTENSIONS:
        if is_native:
            remedy = f" {extensions.HOW_TO_GET_CUDA}" if platform == "cuda" else ""
            raise ValueError(_refusal(op, f"this build has no kernels for {platform}") + remedy)
        if platform == "cuda":
            _warn_of_missing_cuda()
        return Route.XLA
    # With nothing to read or write, the XLA form is a constant or a broadcast.
    if x.size == 0 or all(result.size == 0 for result in results):
        return Route.XLA
    if is_native:
        return Route.KERNEL
    if isinstance(op, FusingOperation) and not op.aliases():
        return Route.FUSING
    # A kernel needs its rows whole. XLA can work on the shards.
    row_is_sharded = any(sharding.spec_of(x)[axis] for axis in op.carried_axes())
    return Route.XLA if row_is_sharded else Route.KERNEL


def _gpu_too_old(is_native: bool) -> str | None:
    """Lowering cannot tell which GPU will run the call. "native" is trusted to get the newest."""
    needed = extensions.MIN_COMPUTE_CAPABILITY
    found = (max if is_native else min)(machine.compute_capabilities(), default=needed)
    if found >= needed:
        return None
    return f"the CUDA kernels need compute capability {needed}, and a GPU here has {found}"


def _refusal(op: Operation, cause: str) -> str:
    return (
        f'{op.function}: `implementation` is "native", but {cause}. Use implementation=None, '
        "which falls back to XLA."
    )


@functools.cache
def _warn_of_old_gpu(cause: str) -> None:
    warnings.warn(
        f"jax_baracuda uses plain XLA, which is slower, because {cause}. If there is a newer GPU "
        "too, name only that in CUDA_VISIBLE_DEVICES.",
        RuntimeWarning,
        stacklevel=1,
    )


@functools.cache
def _warn_of_missing_cuda() -> None:
    warnings.warn(
        "jax_baracuda was built without CUDA kernels, so on this GPU it uses plain XLA, which is "
        f"slower. {extensions.HOW_TO_GET_CUDA}",
        RuntimeWarning,
        stacklevel=1,
    )
