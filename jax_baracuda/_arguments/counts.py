"""Checks the `counts` of `repeat_interleave`."""

import functools
import math
from typing import Any, NoReturn

import jax
from jax import Array

from jax_baracuda._arguments import extents
from jax_baracuda._arguments.integers import check_integers
from jax_baracuda._arguments.static import MAX_LENGTH, axis_from_end, check_size

_NAME = "repeat_interleave"


def check_counts(
    counts: Any, shape: tuple[int, ...], axis: int | None, size: Any
) -> tuple[Array | None, int | None, int]:
    """Checks `counts` and `size` for an `x` of `shape`.

    Returns the counts, or None and the one count that they all are, and the result's length.
    """
    size = check_size(_NAME, size)
    if size is None and type(counts) is int and 0 <= counts <= MAX_LENGTH:
        total = counts * _check_shape((), shape, axis)
        if type(total) is int and total <= MAX_LENGTH:  # The commonest call needs no NumPy.
            return None, counts, total
    extent = extents.recall(counts, size)
    if extent is None:
        counts = check_integers(_NAME, "counts", counts)
        if isinstance(counts, jax.core.Tracer):
            _check_shape(counts.shape, shape, axis)
            return counts, None, refuse_missing_size(_NAME) if size is None else size
        extent = extents.measure(counts, with_total=size is None)

    segments = _check_shape(extent.shape, shape, axis)
    least, most = extent.least, extent.most
    if least < 0:
        raise ValueError(
            f"{_NAME}: `counts` must be zero or more, got {least}. To drop such slices, pass "
            "jnp.maximum(counts, 0)."
        )
    if size is None:
        size = most * segments if least == most or extent.shape[-1] == 1 else extent.largest_total
        if isinstance(size, int) and size > MAX_LENGTH:
            refuse_total(_NAME, size)
    if least == most and size == most * segments and not _widens(extent.shape, shape):
        return None, most, size
    return counts, None, size


def _widens(counts: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """Whether `counts` has several rows, or none, for one of `x`."""
    return any(n == 1 and own != 1 for own, n in zip(counts[:-1], shape, strict=False))


def refuse_missing_size(function: str) -> NoReturn:
    raise ValueError(
        f"{function}: `size` is required when `counts` is traced, because a result's shape must "
        "be static. Pass the longest length that a row can have."
    )


def refuse_total(function: str, total: int) -> NoReturn:
    raise ValueError(
        f"{function}: `counts` add up to at least {total} in a row, and the limit is 2**31 - 1. "
        "Pass `size` to cut the rows, or split them."
    )


@functools.lru_cache(maxsize=1024)
def _check_shape(counts: tuple[int, ...], shape: tuple[int, ...], axis: int | None) -> int:
    """Returns the number of slices in a row."""
    if axis is None:
        if len(counts) > 1:
            raise ValueError(
                f"{_NAME}: `counts` has shape {counts}, and batched counts need an `axis`. To "
                "decode a batch of runs use repeat_interleave(values, counts, axis=-1, size=n)."
            )
        full: tuple[int, ...] = (math.prod(shape),)
    else:
        full = shape[: len(shape) + axis_from_end(_NAME, axis, len(shape)) + 1]
    if counts and counts != full:
        rows = zip(counts[:-1], full, strict=False)
        rows_fit = all(1 in (own, n) or own == n for own, n in rows)
        if len(counts) not in (1, len(full)) or counts[-1] not in (1, full[-1]) or not rows_fit:
            shapes = " or ".join(map(str, dict.fromkeys([full[-1:], full])))
            fitting = [f"axis={i}" for i, n in enumerate(shape) if counts == (n,)]
            raise ValueError(
                f"{_NAME}: `counts` has shape {counts}. For `x` of shape {shape} and axis={axis} "
                f"it must be a scalar or have shape {shapes}, where any length may be 1."
                + (
                    f" To repeat whole slices by it, pass {' or '.join(fitting)}."
                    if fitting
                    else ""
                )
            )
    return full[-1]
