"""`segment_index`: each place's segment, and its position there."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.integers import broadcast_rows
from jax_baracuda._arguments.segments import check_index_counts
from jax_baracuda._arguments.static import Implementation, check_implementation
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.layout import Layout
from jax_baracuda._primitive.operation import OnIntegers
from jax_baracuda._primitive.rules import with_primitive

_NAME = "segment_index"


def segment_index(
    counts: ArrayLike | Sequence[Any],
    *,
    size: int | None = None,
    implementation: Implementation = None,
) -> tuple[Array, Array]:
    """Gives each place its segment, and its distance from that segment's start.

    These are the segment ids and the position ids of packed sequences.

    Args:
        counts: Integers `[*B, R]`: the lengths of each row's consecutive segments. A negative count
            is an error when it is concrete, and counts as zero when it is traced.
        size: The results' static length. A longer row is cut and a shorter one is padded. It
            defaults to the largest total, so traced `counts` require it.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        `(ids, positions)`, both int32 `[*B, size]`. Padding has id `R` and position 0.

    Examples:
        >>> ids, positions = jb.segment_index([2, 0, 3], size=6)
        >>> ids, positions
        (Array([0, 0, 2, 2, 2, 3], dtype=int32), Array([0, 1, 0, 1, 2, 0], dtype=int32))
    """
    counts, size = check_index_counts(_NAME, counts, size)
    return _segment_index(counts, size, check_implementation(_NAME, implementation))


@functools.partial(jax.jit, static_argnums=(1, 2), inline=True)
def _segment_index(counts: Array, size: int, implementation: Implementation) -> tuple[Array, Array]:
    ids, positions = SegmentIndex(implementation, size)(broadcast_rows(counts, counts.shape))
    return ids, positions


@with_primitive
@dataclasses.dataclass(frozen=True)
class SegmentIndex(OnIntegers):
    """Takes `counts` to `ids, positions`."""

    name = _NAME
    target = "jax_baracuda_segment_index_v1"

    operands: int = dataclasses.field(default=1, init=False)
    size: int

    def xla(self, *operands: Array) -> list[Array]:
        def of_row(counts: Array) -> list[Array]:
            layout = Layout(self.size, counts)
            return [layout.ids, layout.positions()]

        return rowwise.map_operands(self, of_row, *operands)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray((self.size,), np.int32)] * 2

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # Where each chunk of the counts starts.
        return 16 * (rows[0].size // 16)
