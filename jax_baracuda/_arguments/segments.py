"""Checks how `counts`, `starts` and `order` cut an axis into segments."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_baracuda._arguments import extents
from jax_baracuda._arguments.arrays import check_array, describe
from jax_baracuda._arguments.counts import refuse_missing_size, refuse_total
from jax_baracuda._arguments.integers import check_integers
from jax_baracuda._arguments.static import MAX_LENGTH, axis_from_end, check_integer, check_size
from jax_baracuda._numerics import dtypes


def check_segments(
    function: str, x: Any, axis: Any, counts: Any, starts: Any, order: Any = None
) -> tuple[Any, int, Any, Any, Any]:
    """Returns the same arguments, ready for `jax.jit`, with `axis` counted from the front."""
    x = check_array(function, "x", x)
    axis = check_integer(function, "axis", axis)
    counts = check_integers(function, "counts", counts)
    starts = None if starts is None else check_integers(function, "starts", starts)
    order = None if order is None else check_integers(function, "order", order)
    shapes = (getattr(each, "shape", None) for each in (counts, starts, order))
    axis, length = _check_shapes(function, getattr(x, "shape", ()), axis, *shapes)

    cut = "the axis" if order is None else "`order`"
    if _is_concrete(counts):
        total = _measure(function, counts, None).largest_total
        if isinstance(length, int) and total is not None and total > length:
            raise ValueError(
                f"{function}: `counts` add up to {'at least ' * (total > MAX_LENGTH)}{total} in a "
                f"row, and {cut} has length {length}. Pass counts that fit, or the `axis` that "
                "they cut."
            )
    if starts is not None and starts.size and _is_concrete(starts):
        _check_starts(function, starts, counts, length, cut)
    return x, axis, counts, starts, order


def check_index_counts(function: str, counts: Any, size: Any) -> tuple[Any, int]:
    """Checks counts that cut no array, and returns them with the length of their rows."""
    size = check_size(function, size)
    counts = check_integers(function, "counts", counts)
    _check_has_axis(function, "counts", counts.shape)
    if not _is_concrete(counts):
        return counts, refuse_missing_size(function) if size is None else size
    total = _measure(function, counts, size).largest_total
    if size is not None:
        return counts, size
    assert total is not None
    return counts, refuse_total(function, total) if total > MAX_LENGTH else total


def check_op(function: str, op: Any, choices: Sequence[str]) -> str:
    if isinstance(op, str) and op in choices:
        return str(op)
    names = ", ".join(f'"{choice}"' for choice in choices)
    raise ValueError(f"{function}: `op` must be one of {names}, got {describe(op)}.")


def check_terms(function: str, dtype: np.dtype, op: str | None = None) -> None:
    """Refuses a dtype for which `op`, or else a softmax, has no meaning."""
    if dtypes.is_prng_key(dtype):
        raise TypeError(
            f"{function}: `x` holds PRNG keys. Get their bits with jax.random.key_data."
        )
    if op is None and not dtypes.is_float(dtype):
        raise TypeError(
            f"{function}: `x` must hold real floats, got {dtype}. Convert it with "
            "astype(jnp.float32)."
        )
    if dtypes.is_complex(dtype) and op not in ("sum", "mean", "prod"):
        raise TypeError(
            f'{function}: `op` is "{op}", which needs real numbers, and `x` is {dtype}. Pass '
            "x.real or abs(x)."
        )


def broadcast_batch(x: Array, axis: int, *integers: Array | None) -> tuple[int, ...]:
    """The batch that `x` and its integers have together."""
    batches = (each.shape[:-1] for each in integers if each is not None)
    return jnp.broadcast_shapes(x.shape[:axis], *batches)


def _is_concrete(array: Any) -> bool:
    return not isinstance(array, jax.core.Tracer)


def _measure(function: str, counts: Any, size: int | None) -> extents.Extent:
    extent = extents.recall(counts, size) or extents.measure(counts, with_total=size is None)
    if extent.least < 0:
        raise ValueError(
            f"{function}: `counts` must be zero or more, got {extent.least}. To make such segments "
            "empty, pass jnp.maximum(counts, 0)."
        )
    return extent


def _check_has_axis(function: str, name: str, shape: tuple[int, ...]) -> None:
    if not shape:
        remedy = {"counts": "For R segments of one length n, pass jnp.full(R, n)."}
        raise ValueError(
            f"{function}: `{name}` must have at least one axis, got a scalar. "
            + remedy.get(name, "Pass an array of shape (1,).")
        )
    if isinstance(shape[-1], int) and shape[-1] > MAX_LENGTH:
        raise ValueError(
            f"{function}: `{name}` has {shape[-1]} entries in a row, and the limit is 2**31 - 1. "
            "Reshape it into shorter rows."
        )


@functools.lru_cache(maxsize=1024)
def _check_shapes(
    function: str, shape: tuple[int, ...], axis: int, *others: tuple[int, ...] | None
) -> tuple[int, int]:
    """Returns the axis from the front, and the length that the counts cut."""
    if not shape:
        raise ValueError(f"{function}: `x` must have an axis to cut, got a scalar. Pass x[None].")
    axis = len(shape) + axis_from_end(function, axis, len(shape))
    counts, starts, order = others
    batch = shape[:axis]
    for name, own in zip(("counts", "starts", "order"), others, strict=True):
        if own is None:
            continue
        _check_has_axis(function, name, own)
        if len(own) == 1:
            continue
        rows = list(zip(own[:-1], batch, strict=False))
        if len(own) != axis + 1 or not all(1 in pair or pair[0] == pair[1] for pair in rows):
            shapes = " or ".join(dict.fromkeys(["(n,)", f"({', '.join([*map(str, batch), 'n'])})"]))
            fits = own[:-1] == shape[: len(own) - 1] and len(own) <= len(shape)
            raise ValueError(
                f"{function}: `{name}` has shape {own}. For `x` of shape {shape} and axis={axis} "
                f"it must have shape {shapes if batch else '(n,)'}, where a batch axis may be 1."
                + (f" To cut each row by its own, pass axis={len(own) - 1}." if fits else "")
            )
        batch = tuple(mine if other == 1 else other for mine, other in rows)
    if counts and starts and starts[-1] != counts[-1]:
        raise ValueError(
            f"{function}: `starts` has shape {starts} and `counts` {counts}. Pass one start for "
            "each count, without the end of the last segment."
        )
    return axis, shape[axis] if order is None else order[-1]


def _check_starts(function: str, starts: Any, counts: Any, length: int, cut: str) -> None:
    """Concrete `counts` have to be known to fit the axis."""
    limit = length if isinstance(length, int) else MAX_LENGTH
    begins = extents.to_host(starts)
    for extreme in (int(begins.min()), int(begins.max())):
        if not 0 <= extreme <= limit:
            raise ValueError(
                f"{function}: `starts` holds {extreme}, and {cut} has length {length}. Pass starts "
                f"from 0 to {length}."
            )
    begins = begins.astype(np.int64)
    room = np.diff(begins, append=limit)
    if room.min() < 0:
        *row, i = np.unravel_index(room.argmin(), room.shape)
        raise ValueError(
            f"{function}: `starts` must not descend, and {begins[*row, i]} is followed by "
            f"{begins[*row, i + 1]}. Sort the segments, and start an empty one where the next does."
        )
    if not _is_concrete(counts):
        return
    lengths, begins, room = np.broadcast_arrays(
        extents.to_host(counts).astype(np.int64), begins, room
    )
    if (excess := lengths > room).any():
        place = np.unravel_index(excess.argmax(), excess.shape)
        is_last = begins[place] + room[place] == limit
        raise ValueError(
            f"{function}: `counts` gives the segment at {begins[place]} a length of "
            f"{lengths[place]}, and {f'{cut} ends' if is_last else 'the next of `starts` is'} at "
            f"{begins[place] + room[place]}. Shorten it, or take overlapping segments through "
            "the `order` of segment_reduce."
        )
