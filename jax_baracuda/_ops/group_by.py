"""`group_by`: a stable sort of integer keys whose range is known."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.keys import check_group_keys, check_num_groups
from jax_baracuda._arguments.static import Implementation, check_flag, check_implementation
from jax_baracuda._ops import folds, rowwise, sorting
from jax_baracuda._ops.groups import Groups
from jax_baracuda._ops.layout import places_in
from jax_baracuda._primitive.operation import OnIntegers
from jax_baracuda._primitive.rules import with_primitive

_NAME = "group_by"


def group_by(
    keys: ArrayLike,
    num_groups: int,
    *,
    return_inverse: bool = False,
    implementation: Implementation = None,
) -> Groups:
    """Sorts the places along the last axis by their keys: a stable `argsort` with its `bincount`.

    The groups are then segments: pass `counts=groups.counts, order=groups.order` to
    `segment_reduce`, or gather by `order` and pass `counts` to `jax.lax.ragged_dot`.

    Args:
        keys: Integers `[*B, N]`. Leading axes are independent rows. A key that is negative or at
            least `num_groups` is in no group: it is not counted, and its place comes last.
        num_groups: The static number of groups, from 0 to `2**31 - 1`.
        return_inverse: Also finds the permutation that undoes the order.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        The `Groups` of each row.

    Examples:
        >>> groups = jb.group_by(jnp.array([2, -1, 0, 7, 2]), 3)
        >>> groups.order.tolist(), groups.counts.tolist()
        ([2, 0, 4, 1, 3], [1, 0, 2])
    """
    fields = _group_by(
        check_array(_NAME, "keys", keys),
        check_num_groups(_NAME, "num_groups", num_groups),
        check_flag(_NAME, "return_inverse", return_inverse),
        check_implementation(_NAME, implementation),
    )
    return Groups(*fields)


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _group_by(
    keys: Array, num_groups: int, inverse: bool, implementation: Implementation
) -> list[Array]:
    """The fields of `Groups`. A dataclass as the result would add a tenth to an eager call."""
    return GroupBy(implementation, num_groups, inverse)(check_group_keys(_NAME, "keys", keys))


@with_primitive
@dataclasses.dataclass(frozen=True)
class GroupBy(OnIntegers):
    """Takes `keys` to `order, counts[, inverse]`."""

    name = _NAME
    target = "jax_baracuda_group_by_v1"

    operands: int = dataclasses.field(default=1, init=False)
    num_groups: int
    inverse: bool = False

    def xla(self, *operands: Array) -> list[Array]:
        def count_row(groups: Array) -> Array:
            return folds.scatter("add", 0, jnp.ones_like(groups), groups, self.num_groups)

        groups = places_in(operands[0], self.num_groups)
        _, order = sorting.sort_with_order([groups])
        results = [order, rowwise.map_operands(self, count_row, groups)]
        if self.inverse:
            results.append(sorting.unsort(rowwise.positions_like(order), order))
        return results

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        shapes = [rows[0].shape, (self.num_groups,)] + [rows[0].shape] * self.inverse
        return [ShapedArray(shape, np.int32) for shape in shapes]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None

    def attributes(self) -> dict[str, Any]:
        return {"inverse": self.inverse}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # Keys and places between the passes of a radix sort, and the tiles' counts of each digit.
        (keys,) = rows
        per_key = min(16, 3 * (keys.dtype.itemsize + 4))
        return 0 if sorting.is_short(keys.size) else per_key * keys.size
