"""What the operations on segments share. Each count stands for a segment of that many slots."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray

from jax_baracuda._arguments.integers import broadcast_rows
from jax_baracuda._arguments.segments import broadcast_batch
from jax_baracuda._arguments.static import check_row_length
from jax_baracuda._numerics import dtypes
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.cast import converted
from jax_baracuda._primitive import sharding
from jax_baracuda._primitive.operation import Operation

# The operands that cut a row: the counts, and the starts if there are any.
Cuts = Sequence[Array]


@dataclasses.dataclass(frozen=True)
class OnSegments(Operation):
    """Its operands begin with `x`, whose row is one axis and `features` more."""

    features: int

    def carried_axes(self) -> Sequence[int]:
        return range(-self.features, 0)

    def attributes(self) -> dict[str, Any]:
        return {"features": np.int64(self.features)}

    def slots(self, x: Any) -> int:
        return x.shape[-1 - self.features]

    def per_slice(self, values: Array, like: Array) -> Array:
        """Gives `values`, with one for each slice of `like`, the rank of `like`."""
        values = rowwise.expand(values, values.ndim + self.features)
        return jnp.expand_dims(values, range(like.ndim - values.ndim))


@dataclasses.dataclass(frozen=True)
class OnCutRows(OnSegments):
    """Its operands begin with `terms` arrays of one type, and then the `Cuts`."""

    has_starts: bool

    terms = 1

    def __call__(self, *operands: Array) -> list[Array]:
        if self.has_starts:  # Under `vmap`, one of the two may have gained the batch.
            cuts = same_rank(*self.cuts(operands))
            operands = (*operands[: self.terms], *cuts, *operands[self.terms + 2 :])
        return super().__call__(*operands)

    def cuts(self, operands: Sequence[Any]) -> Cuts:
        return operands[self.terms : self.terms + 1 + self.has_starts]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features,) * self.terms + (1,) * (1 + self.has_starts)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [rows[0]]

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"starts": self.has_starts}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # A word for each count, and states by the size of the terms and the result.
        moved = (self.terms + 1) * rows[0].size * rows[0].dtype.itemsize
        return 4 * rows[self.terms].size + shared_states_bytes(moved)

    def sibling(self, kind: Callable[..., "OnCutRows"], *fields: Any) -> "OnCutRows":
        """Another operation on the same segments, for a derivative."""
        return kind(
            self.implementation, self.features, self.has_starts, *fields, caller=self.function
        )


def shared_states_bytes(row_bytes: int) -> int:
    """Under 2% of a row, for the states of the segments that several blocks share."""
    return 16 * (row_bytes // 832)


def same_rank(*integers: Array) -> list[Array]:
    """Gives shared rows the batch that others have."""
    batch = max((each.shape[:-1] for each in integers), key=len)
    return [
        each if each.ndim > len(batch) else jnp.broadcast_to(each, batch + each.shape)
        for each in integers
    ]


def on_common_batch(
    function: str,
    apply: Callable[..., Array],
    x: Array,
    axis: int,
    *integers: Array | None,
) -> Array:
    """Calls `apply(x, *integers)` with the axes of length one broadcast."""
    check_row_length(function, x, axis)
    sharding.check_reductions(function, [x, *(n for n in integers if n is not None)], ())
    batch = broadcast_batch(x, axis, *integers)
    rows = [None if n is None else broadcast_rows(n, (*batch, n.shape[-1])) for n in integers]
    if batch == x.shape[:axis]:
        return apply(x, *rows)
    # In the gradient, the rows that share `x` are then added before the one rounding.
    wide = converted(x, dtypes.accumulator(x.dtype))
    result = apply(jnp.broadcast_to(wide, batch + x.shape[axis:]), *rows)
    return (
        converted(result, x.dtype)
        if dtypes.is_float(x.dtype) and result.dtype == wide.dtype
        else result
    )
