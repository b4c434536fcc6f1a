"""What `unique_consecutive` and `unique` share: their arguments, results and derivative."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.fill_value import Fill, check_fill
from jax_baracuda._arguments.keys import check_keys
from jax_baracuda._arguments.static import (
    Implementation,
    check_flag,
    check_implementation,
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


def find_runs(
    encoder: type["Encoder"], x: Any, where: Any, fill_value: Any, options: tuple
) -> Runs:
    """Checks the arguments and runs `encoder`."""
    function = encoder.name
    size, equal_nan, return_index, return_inverse, implementation = options
    size = check_size(function, size)
    equal_nan = check_flag(function, "equal_nan", equal_nan)
    index = check_flag(function, "return_index", return_index)
    inverse = check_flag(function, "return_inverse", return_inverse)
    implementation = check_implementation(function, implementation)
    x = check_array(function, "x", x)
    where = None if where is None else check_array(function, "where", where)
    fill = check_fill(function, fill_value, x)
    return Runs(*_encode(x, where, fill, encoder, size, equal_nan, index, inverse, implementation))


@functools.partial(jax.jit, static_argnums=range(3, 9), inline=True)
def _encode(
    x: Array,
    where: Array | None,
    fill: Fill,
    encoder: type["Encoder"],
    size: int | None,
    equal_nan: bool,
    index: bool,
    inverse: bool,
    implementation: Implementation,
) -> list[Array | None]:
    """The fields of `Runs`. A dataclass as the result would add a tenth to an eager call."""
    sharding.check_reductions(encoder.name, [x] if where is None else [x, where], ())
    where = check_keys(encoder.name, x, where)
    masks = [] if where is None else [where]
    slots = x.shape[-1] if size is None else size
    op = encoder(implementation, slots, equal_nan, bool(masks), index, inverse)
    results = op(x, fill_operand(fill, x.dtype), *masks)
    return [*results[:3], None, results[3]] if inverse and not index else [*results]


@dataclasses.dataclass(frozen=True)
class Encoder(Operation):
    """Takes `x, fill[, where]` to `values, counts, num_runs[, index][, inverse]`."""

    shared = (1,)

    size: int
    equal_nan: bool
    masked: bool
    index: bool
    inverse: bool

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        results = dataclasses.replace(self, index=True)(*primals)
        index = results[3] if self.index else results.pop(3)
        x_dot, fill_dot = ad.instantiate_zeros(tangents[0]), tangents[1]
        (values_dot,) = Take("xla", caller=self.function)(x_dot, index)
        if not isinstance(fill_dot, ad.Zero):
            # The transpose adds up the padding, which would stall in a narrow float.
            wide = dtypes.accumulator(x_dot.dtype)
            padding = rowwise.expand(Cast("xla", wide, saturate=False)(fill_dot)[0], index.ndim)
            values_dot = jnp.where(index < x_dot.shape[-1], values_dot.astype(wide), padding)
            values_dot = values_dot.astype(x_dot.dtype)
        return results, [values_dot, *map(zero_tangent, results[1:])]

    def row_ndims(self) -> tuple[int, ...]:
        return (1, 0, 1) if self.masked else (1, 0)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x = rows[0]
        shapes = [(self.size,), ()] + [(self.size,)] * self.index + [x.shape] * self.inverse
        values = ShapedArray((self.size,), x.dtype, x.weak_type)
        return [values, *(ShapedArray(shape, np.int32) for shape in shapes)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.NUMBERS else dtype

    def attributes(self) -> dict[str, Any]:
        return {"equal_nan": self.equal_nan, "index": self.index, "inverse": self.inverse}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # A status word for each tile of a long row. A short row gets none, since on a GPU even the
        # smallest allocation costs an eager call a tenth of its time.
        return 64 * (rows[0].size * rows[0].dtype.itemsize // 16384)
