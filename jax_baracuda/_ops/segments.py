"""What the operations on segments share. Each count stands for a segment of that many slots."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from jax_baracuda._arguments.static import MAX_LENGTH
from jax_baracuda._ops import rowwise
from jax_baracuda._primitive.operation import Linear


@dataclasses.dataclass(frozen=True)
class OnSegments(Linear):
    """Its operands begin with `x, counts`. A row of `x` is one axis and `features` more."""

    features: int

    def carried_axes(self) -> Sequence[int]:
        return range(-self.features, 0)

    def attributes(self) -> dict[str, Any]:
        return {"features": np.int64(self.features)}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # Where each chunk of the counts starts in the expanded row.
        return 16 * (rows[1].size // 64)

    def map_rows(self, function: Any, x: Array, counts: Array, *fill: Array) -> Array:
        batch = x.shape[: x.ndim - self.features - 1]
        counts = jnp.broadcast_to(counts, batch + counts.shape[-1:])
        fills = [jnp.broadcast_to(each, batch) for each in fill]
        return rowwise.map_rows(function, len(batch))(x, counts, *fills)


def segment_ends(counts: Array, size: int) -> Array:
    """Where each segment of one row ends, cut off at `size`."""
    most = counts.dtype.type(min(np.iinfo(counts.dtype).max, MAX_LENGTH))
    counts = lax.clamp(counts.dtype.type(0), counts, most).astype(np.uint32)
    # A sum cannot wrap before it has reached `size`, and from there the maximum holds it.
    sums = jnp.minimum(counts.cumsum(dtype=np.uint32), jnp.asarray(size, np.uint32))
    return lax.cummax(sums.astype(np.int32))


def segment_of_each_slot(counts: Array, size: int) -> Array:
    """For a row of `size` slots. Padding gets the number of segments."""
    ended = jnp.zeros(size, np.int32).at[segment_ends(counts, size)].add(1, mode="drop")
    return ended.cumsum(dtype=np.int32)
