"""`repeat_interleave`: the run-length decoder, and the segmented sum that is its gradient."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_baracuda._arguments import checks
from jax_baracuda._arguments import counts as _counts
from jax_baracuda._arguments.checks import Implementation
from jax_baracuda._arguments.fill_value import Fill, check_fill, fill_operand
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import convert
from jax_baracuda._ops import rows as _rows
from jax_baracuda._ops.cast import Cast, cast
from jax_baracuda._ops.repeat import Repeat
from jax_baracuda._primitive import sharding as _sharding
from jax_baracuda._primitive.operation import Operation

_NAME = "repeat_interleave"


def repeat_interleave(
    x: ArrayLike,
    counts: ArrayLike | Sequence[Any],
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: ArrayLike = 0,
    implementation: Implementation = None,
) -> Array:
    """Repeats each slice along an axis by its own count: `jnp.repeat`, batched.

    It undoes an unmasked `unique_consecutive` that kept every run. The gradient adds each slice's
    copies in a fixed order, in float32 or wider, and rounds once.

    Args:
        x: An array of any dtype. Those of a whole number of bytes have native kernels.
        counts: Integers: a scalar, `[R]` or `[*B, R]`, where `R` is `x.shape[axis]` and `B` is
            all the axes before it. Axes of length one broadcast, here and among the `B` of `x`. A
            negative count is an error when it is concrete, and counts as zero when it is traced.
        axis: The axis to repeat along. `None` flattens `x` first.
        size: The result's static length along `axis`. A longer row is cut and a shorter one is
            padded. It defaults to the largest total, so traced `counts` require it.
        fill_value: The scalar that pads a short row, where `jnp.repeat` repeats the last element.
            It may be traced, and has the derivative of the padding.
        implementation: `"native"`, `"xla"` or `None`, as in `flip`.

    Returns:
        An array with the shape of `x`, but for length `size` along `axis`.

    Examples:
        >>> x = jnp.array([[1, 2], [3, 4]])
        >>> jb.repeat_interleave(x, [[2, 1], [0, 2]], axis=1)
        Array([[1, 1, 2],
               [4, 4, 0]], dtype=int32)
    """
    x = checks.check_array(_NAME, "x", x)
    if axis is not None:
        axis = checks.check_integer(_NAME, "axis", axis, "an integer or None")
    checked, constant, size = _counts.check(counts, getattr(x, "shape", ()), axis, size)
    return _repeat_interleave(
        x,
        checked,
        check_fill(_NAME, fill_value, x),
        constant,
        axis,
        size,
        checks.check_implementation(_NAME, implementation),
    )


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6), inline=True)
def _repeat_interleave(
    x: Array,
    counts: Array | None,
    fill: Fill,
    constant: int | None,
    axis: int | None,
    size: int,
    implementation: Implementation,
) -> Array:
    if axis is None:
        _sharding.check_rows(_NAME, [jax.typeof(x)], [max(x.ndim - 1, 0)])
        x = x.reshape(x.size)
    axis = checks.axis_from_end(_NAME, axis or 0, x.ndim)

    def expand(data: Array, hidden: int) -> Array:
        features = hidden - axis - 1
        runs = data.ndim - features - 1
        if counts is None:
            assert constant is not None
            repeat = Repeat(implementation, (constant,) + (1,) * features, caller=_NAME)
            (copies,) = repeat(lax.expand_dims(data, [runs + 1]))
            return copies.reshape(*data.shape[:runs], size, *data.shape[runs + 1 :])
        checks.check_row_length(_NAME, data, runs)
        _sharding.check_reductions(_NAME, [data, counts], Decode.carries)
        rows = jnp.broadcast_shapes(data.shape[:runs], counts.shape[:-1])
        operands = (
            _counts.broadcast(counts, (*rows, data.shape[runs])),
            fill_operand(fill, data.dtype),
        )
        decode = Decode(implementation, features, size)
        if rows != data.shape[:runs]:
            return _decode_shared(decode, data, *operands)
        return decode(data, *operands)[0]

    return dtypes.through_key_data(expand, x)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _decode_shared(decode: "Decode", x: Array, counts: Array, fill: Array) -> Array:
    """Decodes an `x` that has one row for several rows of `counts`."""
    return decode(jnp.broadcast_to(x, counts.shape + x.shape[counts.ndim :]), counts, fill)[0]


@_decode_shared.defjvp
def _shared_jvp(decode: "Decode", primals: tuple, tangents: tuple) -> tuple[Array, Any]:
    result = _decode_shared(decode, *primals)
    if not dtypes.is_inexact(result.dtype):
        return result, np.zeros(result.shape, jax.dtypes.float0)
    # In the transpose, the rows are then added before the one rounding.
    x_dot, fill_dot = (cast(tangents[i], dtypes.accumulator(result.dtype)) for i in (0, 2))
    return result, cast(_decode_shared.fun(decode, x_dot, primals[1], fill_dot), result.dtype)


@dataclasses.dataclass(frozen=True)
class _Segments(Operation):
    """What `Decode` and its transpose have in common. A row is one axis and `features` more."""

    features: int

    def carried_axes(self) -> Sequence[int]:
        return range(-self.features, 0)

    def attributes(self) -> dict[str, Any]:
        return {"features": np.int64(self.features)}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # Where each chunk of the counts starts in the expanded row.
        return 16 * (rows[1].size // 64)

    def _map_rows(self, function: Any, x: Array, counts: Array, *fill: Array) -> Array:
        batch = x.shape[: x.ndim - self.features - 1]
        counts = jnp.broadcast_to(counts, batch + counts.shape[-1:])
        fills = [jnp.broadcast_to(each, batch) for each in fill]
        return _rows.map_rows(function, len(batch))(x, counts, *fills)


@dataclasses.dataclass(frozen=True)
class Decode(_Segments):
    """Takes `x, counts, fill` to the expanded rows. It is linear in `x` and `fill` together."""

    name = _NAME
    target = "jax_baracuda_repeat_interleave_v1"
    shared = (1, 2)
    # Each device would add its own padding to an unreduced result.
    carries = ("reduced",)

    size: int

    def xla(self, *operands: Array) -> list[Array]:
        x, counts, fill = operands

        def decode(x: Array, counts: Array, fill: Array) -> Array:
            if x.size == 0:
                return jnp.broadcast_to(fill, (self.size, *x.shape[1:]))
            owners = _counts.owners(counts, self.size)
            taken = jnp.take(x, owners, axis=0, mode="clip")
            return jnp.where(_rows.expand(owners < counts.size, x.ndim), taken, fill)

        return [dtypes.move_bits(lambda x, fill: self._map_rows(decode, x, counts, fill), x, fill)]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        x, counts, fill = operands
        x_bar = fill_bar = None
        if ad.is_undefined_primal(x):
            (x_bar,) = SumSegments(self.implementation, self.features)(cotangent, counts)
        if ad.is_undefined_primal(fill):
            axis = cotangent.ndim - self.features - 1
            # Decoding zeros with a fill of one marks the padding, with the right sharding.
            marker = Decode("xla", 0, self.size)
            (padding,) = marker(jnp.zeros_like(counts, bool), counts, jnp.ones((), bool))
            padding = lax.expand_dims(padding, range(axis + 1 - padding.ndim))
            wide = _sharding.summed(cotangent.astype(dtypes.accumulator(cotangent.dtype)))
            terms = jnp.where(_rows.expand(padding, wide.ndim), wide, 0)
            total = terms.sum(tuple(range(fill.aval.ndim, wide.ndim)), dtype=wide.dtype)
            (fill_bar,) = Cast("xla", cotangent.dtype, saturate=False)(total)
        return [x_bar, None, fill_bar]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1, 0)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x = rows[0]
        return [ShapedArray((self.size, *x.shape[1:]), x.dtype, x.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtypes.has_whole_bytes(dtype) else dtype


class SumSegments(_Segments):
    """Takes `expanded, counts` to the sum of each slice's copies. The padding is ignored."""

    name = "repeat_interleave_grad"
    target = "jax_baracuda_repeat_interleave_grad_v1"
    shared = (1,)
    carries = ("reduced", "unreduced")

    def xla(self, *operands: Array) -> list[Array]:
        x, counts = operands
        wide = x.astype(dtypes.accumulator(x.dtype))
        # A GPU scatters with atomics, whose order changes from run to run.
        sums = lax.platform_dependent(
            wide,
            counts,
            default=functools.partial(self._map_rows, sum_by_scatter),
            cuda=functools.partial(self._map_rows, sum_by_doubling),
            rocm=functools.partial(self._map_rows, sum_by_doubling),
        )
        return [convert(sums, x.dtype, saturate=False)]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        x, counts = operands
        decode = Decode(self.implementation, self.features, x.aval.shape[-1 - self.features])
        return [decode(cotangent, counts, jnp.zeros((), cotangent.dtype))[0], None]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x, counts = rows
        return [ShapedArray((counts.size, *x.shape[1:]), x.dtype, x.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.SUMMANDS else dtype

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # And partial sums, under 2% of the operand, of the runs that several blocks share.
        return super().workspace_bytes(*rows) + 16 * (rows[0].size * rows[0].dtype.itemsize // 832)


def sum_by_scatter(x: Array, counts: Array) -> Array:
    sums = jnp.zeros((counts.size, *x.shape[1:]), x.dtype)
    return sums.at[_counts.owners(counts, x.shape[0])].add(x, mode="drop", indices_are_sorted=True)


def sum_by_doubling(x: Array, counts: Array) -> Array:
    """A segmented prefix sum, in which step `i` adds the partial sum from `2**i` places back."""
    size = x.shape[0]
    if x.size == 0 or counts.size == 0:
        return jnp.zeros((counts.size, *x.shape[1:]), x.dtype)
    owner, position = _counts.owners(counts, size), _rows.positions(size)

    def step(i: Array, sums: Array) -> Array:
        earlier = position - (np.int32(1) << i)
        same = (earlier >= 0) & (jnp.take(owner, earlier, mode="clip") == owner)
        addend = jnp.take(sums, earlier, axis=0, mode="clip")
        return sums + jnp.where(_rows.expand(same, x.ndim), addend, 0)

    steps = math.ceil(math.log2(size)) if isinstance(size, int) else 31
    sums = lax.fori_loop(np.int32(0), np.int32(steps), step, x)
    ends = _counts.ends(counts, size)
    last = jnp.take(sums, ends - 1, axis=0, mode="clip")
    return jnp.where(_rows.expand(jnp.diff(ends, prepend=np.int32(0)) > 0, x.ndim), last, 0)
