"""Where the segments of one row lie, in plain JAX. This makes traced counts and starts safe."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda._arguments.static import MAX_LENGTH
from jax_baracuda._ops import rowwise


def clip(integers: Array, size: int) -> Array:
    """Limits integers of any dtype to the range from 0 to `size`, as int32."""
    most = integers.dtype.type(min(np.iinfo(integers.dtype).max, MAX_LENGTH))
    clamped = lax.clamp(integers.dtype.type(0), integers, most).astype(np.int32)
    return jnp.minimum(clamped, jnp.asarray(size, np.int32))


def places_in(order: Array, length: int) -> Array:
    """An order as int32, with `length` for each place that lies outside the axis."""
    return jnp.where(order < 0, jnp.asarray(length, np.int32), clip(order, length))


class Layout:
    """The segments that `counts` and any `starts` cut from a row of `size` slots.

    Attributes:
        begins, ends, lengths: Of each segment.
        ids: Each slot's segment, or the number of segments if it is in none.
    """

    def __init__(self, size: int, counts: Array, starts: Array | None = None) -> None:
        self.size, self.num_segments = size, counts.shape[0]
        # Given constants, XLA would work out all of this while it compiles, and take minutes.
        counts, starts = lax.optimization_barrier((clip(counts, size), starts))
        if starts is None:
            # A sum cannot wrap before it has reached `size`, and from there the maximum holds it.
            sums = jnp.minimum(counts.cumsum(dtype=np.uint32), jnp.asarray(size, np.uint32))
            self.ends = lax.cummax(sums.astype(np.int32))
            self.begins = rowwise.shift(self.ends, 1)
        else:
            self.begins = lax.cummax(clip(starts, size))
            following = jnp.append(self.begins, jnp.asarray(size, np.int32))[1:]
            self.ends = self.begins + jnp.minimum(counts, following - self.begins)
        self.lengths = self.ends - self.begins

        ended = jnp.zeros(size, np.int32).at[self.ends].add(1, mode="drop")
        self.ids = ended.cumsum(dtype=np.int32)
        if starts is not None:
            has_begun = rowwise.positions(size) >= self.spread(self.begins)
            self.ids = jnp.where(has_begun, self.ids, self.num_segments)

    def positions(self, reverse: bool = False) -> Array:
        """Each slot's distance from its segment's first slot or last, and zero outside."""
        slots = rowwise.positions(self.size)
        return self.masked(
            self.spread(self.ends) - 1 - slots if reverse else slots - self.spread(self.begins)
        )

    def spread(self, values: Array) -> Array:
        """Gives each slot its segment's slice of `values`, and one in no segment any."""
        if values.size == 0:
            return jnp.zeros((self.size, *values.shape[1:]), values.dtype)
        return jnp.take(values, self.ids, axis=0, mode="clip")

    def masked(self, x: Array) -> Array:
        """`x` with zeros in the slots that are in no segment."""
        return jnp.where(
            rowwise.expand(self.ids < self.num_segments, x.ndim), x, jnp.zeros((), x.dtype)
        )
