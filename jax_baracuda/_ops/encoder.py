"""What `unique_consecutive` and `unique` share: their arguments, results and derivative."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.fill_value import Fill, check_fill
from jax_baracuda._arguments.keys import check_keys
from jax_baracuda._arguments.masks import broadcast_to_keys
from jax_baracuda._arguments.static import (
    Implementation,
    check_flag,
    check_implementation,
    check_integer,
    check_size,
)
from jax_baracuda._numerics import dtypes
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.cast import Cast
from jax_baracuda._ops.fill import fill_operand
from jax_baracuda._ops.runs import Runs
from jax_baracuda._ops.take import Take
from jax_baracuda._primitive import sharding
from jax_baracuda._primitive.operation import Operation, zero_tangent

# The widest key that the kernels take.
_MAX_KEY_BYTES = 16


def find_runs(
    encoder: type["Encoder"], x: Any, where: Any, fill_value: Any, options: tuple
) -> Runs:
    """Checks the arguments and runs `encoder`."""
    function = encoder.name
    axis, size, equal_nan, return_index, return_inverse, implementation = options
    axis = check_integer(function, "axis", axis)
    size = check_size(function, size)
    equal_nan = check_flag(function, "equal_nan", equal_nan)
    index = check_flag(function, "return_index", return_index)
    inverse = check_flag(function, "return_inverse", return_inverse)
    implementation = check_implementation(function, implementation)
    x = check_array(function, "x", x)
    where = None if where is None else check_array(function, "where", where)
    fill = check_fill(function, fill_value, x)
    fields = _encode(x, where, fill, encoder, axis, size, equal_nan, index, inverse, implementation)
    return Runs(*fields)


@functools.partial(jax.jit, static_argnums=range(3, 10), inline=True)
def _encode(
    x: Array,
    where: Array | None,
    fill: Fill,
    encoder: type["Encoder"],
    axis: int,
    size: int | None,
    equal_nan: bool,
    index: bool,
    inverse: bool,
    implementation: Implementation,
) -> list[Array | None]:
    """The fields of `Runs`. A dataclass as the result would add a tenth to an eager call."""
    sharding.check_reductions(encoder.name, [x] if where is None else [x, where], ())
    axis = check_keys(encoder.name, x, axis)
    masks = [] if where is None else [broadcast_to_keys(encoder.name, where, x, axis)]
    sharding.check_rows(encoder.name, [jax.typeof(x)], [x.ndim - axis])
    slots, key = x.shape[axis] if size is None else size, x.shape[axis + 1 :]
    parts = () if math.prod(key) == 1 else (math.prod(key),)
    op = encoder(implementation, slots, equal_nan, bool(masks), index, inverse, bool(parts))
    results = [*op(sharding.reshape_end(x, axis + 1, parts), fill_operand(fill, x.dtype), *masks)]
    results[0] = sharding.reshape_end(results[0], axis + 1, key)
    return [*results[:3], None, results[3]] if inverse and not index else [*results]


@dataclasses.dataclass(frozen=True)
class Encoder(Operation):
    """Takes `x, fill[, where]` to `values, counts, num_runs[, index][, inverse]`.

    A row of `x` is `[N]`, or `[N, K]` if its keys have parts. Each form has a target.
    """

    targets: ClassVar[tuple[str, str]]
    shared = (1,)

    size: int
    equal_nan: bool
    masked: bool
    index: bool
    inverse: bool
    has_parts: bool

    @property
    def target(self) -> str:  # type: ignore[override]
        return self.targets[self.has_parts]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        results = dataclasses.replace(self, index=True)(*primals)
        index = results[3] if self.index else results.pop(3)
        x_dot, fill_dot = ad.instantiate_zeros(tangents[0]), tangents[1]
        (values_dot,) = Take("xla", int(self.has_parts), caller=self.function)(x_dot, index)
        if not isinstance(fill_dot, ad.Zero):
            # The transpose adds up the padding, which would stall in a narrow float.
            wide = dtypes.accumulator(x_dot.dtype)
            padding = rowwise.expand(Cast("xla", wide, saturate=False)(fill_dot)[0], x_dot.ndim)
            is_run = rowwise.expand(index < x_dot.shape[index.ndim - 1], x_dot.ndim)
            values_dot = jnp.where(is_run, values_dot.astype(wide), padding)
            values_dot = values_dot.astype(x_dot.dtype)
        return results, [values_dot, *map(zero_tangent, results[1:])]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.has_parts, 0) + (1,) * self.masked

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x = rows[0]
        shapes = [(self.size,), ()] + [(self.size,)] * self.index + [x.shape[:1]] * self.inverse
        values = ShapedArray((self.size, *x.shape[1:]), x.dtype, x.weak_type)
        return [values, *(ShapedArray(shape, np.int32) for shape in shapes)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.NUMBERS else dtype

    def unsupported_shape(self, row: ShapedArray) -> str | None:
        width = math.prod(row.shape[1:]) * row.dtype.itemsize
        if isinstance(width, int) and 0 < width <= _MAX_KEY_BYTES:
            return None
        return f"keys of {width} bytes, only for those of 1 to {_MAX_KEY_BYTES}"

    def attributes(self) -> dict[str, Any]:
        return {"equal_nan": self.equal_nan, "index": self.index, "inverse": self.inverse}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # A status word for each tile of a long row. A short row gets none, since on a GPU even the
        # smallest allocation costs an eager call a tenth of its time.
        if self.has_parts:
            return 16 * (rows[0].shape[0] // 1024)
        return 64 * (rows[0].size * rows[0].dtype.itemsize // 16384)
