"""`true_indices`: the places at which a mask is true."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.masks import check_boolean
from jax_baracuda._arguments.static import (
    Implementation,
    check_axis,
    check_implementation,
    check_size,
)
from jax_baracuda._ops import rowwise
from jax_baracuda._primitive.operation import OnIntegers
from jax_baracuda._primitive.rules import with_primitive

_NAME = "true_indices"


def true_indices(
    mask: ArrayLike, *, size: int | None = None, implementation: Implementation = None
) -> tuple[Array, Array]:
    """Finds the places along the last axis at which a mask is true: `jnp.nonzero` of each row.

    The padding is the row's length, which no true place has. `jnp.nonzero` pads with 0.

    Args:
        mask: A boolean array `[*B, N]`. Leading axes are independent rows.
        size: The static number of slots for each row, by default `N`. A row with more true
            elements keeps the first `size`.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        `(index, count)`, int32 `[*B, size]` and `[*B]`. The places ascend. `count` is the number
        of true elements, also where it exceeds `size`.

    Examples:
        >>> jb.true_indices(jnp.array([True, False, True]), size=4)
        (Array([0, 2, 3, 3], dtype=int32), Array(2, dtype=int32))
    """
    mask, size = check_array(_NAME, "mask", mask), check_size(_NAME, size)
    return _true_indices(mask, size, check_implementation(_NAME, implementation))


@functools.partial(jax.jit, static_argnums=(1, 2), inline=True)
def _true_indices(
    mask: Array, size: int | None, implementation: Implementation
) -> tuple[Array, Array]:
    check_boolean(_NAME, "mask", mask)
    check_axis(_NAME, "mask", mask, -1)
    index, count = TrueIndices(implementation, mask.shape[-1] if size is None else size)(mask)
    return index, count


def slots_of(mask: Array, size: int) -> Array:
    """The slot of each true element, and `size` for one that is false or finds none."""
    return jnp.where(mask, jnp.minimum(mask.cumsum(-1, np.int32) - 1, size), size)


def selection_bytes(mask: ShapedArray, result: ShapedArray) -> int:
    """The workspace of a kernel that selects: a status for each tile of the mask and the result."""
    return 16 * ((mask.size + result.size * result.dtype.itemsize) // 4096)


@with_primitive
@dataclasses.dataclass(frozen=True)
class TrueIndices(OnIntegers):
    """Takes `mask` to `index, count`."""

    name = _NAME
    target = "jax_baracuda_true_indices_v1"

    operands: int = dataclasses.field(default=1, init=False)
    size: int

    def xla(self, *operands: Array) -> list[Array]:
        def of_row(mask: Array) -> list[Array]:
            index = jnp.full(self.size, mask.size, np.int32).at[slots_of(mask, self.size)]
            return [index.set(rowwise.positions(mask.size), mode="drop"), mask.sum(dtype=np.int32)]

        return rowwise.map_operands(self, of_row, *operands)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray((self.size,), np.int32), ShapedArray((), np.int32)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        return selection_bytes(rows[0], self.result_rows(*rows)[0])
