"""The gather that is the derivative of a run's value.

Its padding has an index past the row, on purpose. As a primitive it is opaque to `checkify`, which
would otherwise report that index as out of bounds.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray

from jax_baracuda._ops import rowwise
from jax_baracuda._primitive.operation import Linear
from jax_baracuda._primitive.rules import with_primitive


@dataclasses.dataclass(frozen=True)
class _Indexed(Linear):
    """Is linear in its first operand. The second is a row of indices."""

    def row_ndims(self) -> tuple[int, ...]:
        return (1, 1)

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return dtype


@with_primitive
class Take(_Indexed):
    """Takes `x, index` to `x[index]`, with zero where the index is the row's length."""

    name = "take"

    def xla(self, *operands: Array) -> list[Array]:
        x, index = operands
        return [rowwise.take_or_fill(x, index, jnp.zeros((), x.dtype))]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        x, index = operands
        return [*Put("xla", x.aval.shape[-1], caller=self.caller)(cotangent, index), None]

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray(rows[1].shape, rows[0].dtype, rows[0].weak_type)]


@with_primitive
@dataclasses.dataclass(frozen=True)
class Put(_Indexed):
    """Takes `values, index` to a row of `length` zeros with the values in their places."""

    name = "put"

    length: int

    def xla(self, *operands: Array) -> list[Array]:
        values, index = operands
        row = jax.ShapeDtypeStruct((*values.shape[:-1], self.length), values.dtype)
        return list(jax.linear_transpose(lambda x: Take("xla").xla(x, index)[0], row)(values))

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        return [*Take("xla", caller=self.caller)(cotangent, operands[1]), None]

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray((self.length,), rows[0].dtype, rows[0].weak_type)]
