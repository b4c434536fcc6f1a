"""The gather that is the derivative of a run's value, and that other derivatives use.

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

    features: int

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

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
        put = Put("xla", self.features, x.aval.shape[index.ndim - 1], caller=self.caller)
        return [*put(cotangent, index), None]

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x, index = rows
        return [ShapedArray(index.shape + x.shape[1:], x.dtype, x.weak_type)]


@with_primitive
@dataclasses.dataclass(frozen=True)
class Put(_Indexed):
    """Takes `values, index` to a row of `length` zeros with the values in their places."""

    name = "put"

    length: int

    def xla(self, *operands: Array) -> list[Array]:
        values, index = operands
        shape = (*index.shape[:-1], self.length, *values.shape[index.ndim :])
        take, row = Take("xla", self.features), jax.ShapeDtypeStruct(shape, values.dtype)
        return list(jax.linear_transpose(lambda x: take.xla(x, index)[0], row)(values))

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        return [*Take("xla", self.features, caller=self.caller)(cotangent, operands[1]), None]

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray((self.length, *rows[0].shape[1:]), rows[0].dtype, rows[0].weak_type)]
