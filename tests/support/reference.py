"""The run-length operations and the gradients' sums in NumPy. Leading axes are rows."""

import math
from typing import NamedTuple

import exact_cast
import numpy as np
from samples import COMPLEX, FLOATS, is_inexact, is_nan


class Runs(NamedTuple):
    values: np.ndarray
    counts: np.ndarray
    num_runs: np.ndarray
    index: np.ndarray
    inverse: np.ndarray


def encode(x, size=None, where=None, fill_value=0, equal_nan=False, axis=-1):
    """`unique_consecutive`. `fill_value` is a scalar or has one element for each row."""
    mask = _mask(x, where, axis)
    order = np.broadcast_to(np.arange(mask.shape[-1]), mask.shape)
    return _encode_in_order(x, order, size, mask, fill_value, equal_nan)


def unique(x, size=None, where=None, fill_value=0, equal_nan=True, axis=-1):
    mask = _mask(x, where, axis)
    columns = []
    for part in np.moveaxis(x.reshape(*mask.shape, math.prod(x.shape[mask.ndim :])), -1, 0)[::-1]:
        nan = is_nan(part)
        key = np.where(nan, np.zeros((), _comparable(part).dtype), _comparable(part))
        columns += [key.imag, key.real, nan]
    return _encode_in_order(x, np.lexsort((*columns, ~mask)), size, mask, fill_value, equal_nan)


def _mask(x, where, axis):
    return np.broadcast_to(True if where is None else where, x.shape[: axis % x.ndim + 1])


def _comparable(x):
    if x.dtype in COMPLEX or x.dtype.kind in "biu":
        return x
    with np.errstate(invalid="ignore"):
        return x.astype(np.float64)


def _padding(fill_value, dtype, batch, row):
    fill = np.asarray(fill_value).astype(dtype)
    fill = fill.reshape(fill.shape + (1,) * len(row))
    return np.broadcast_to(fill, batch + row).reshape(math.prod(batch), *row).copy()


def _encode_in_order(x, order, size, mask, fill_value, equal_nan):
    batch, length, parts = mask.shape[:-1], mask.shape[-1], x.shape[mask.ndim :]
    size, rows = length if size is None else size, math.prod(batch)
    order, mask = (each.reshape(rows, length) for each in (order, mask))
    x = np.take_along_axis(x.reshape(rows, length, math.prod(parts)), order[..., None], 1)
    mask = np.take_along_axis(mask, order, 1)

    key, nan = _comparable(x), is_nan(x)
    with np.errstate(invalid="ignore"):
        same = (key[:, 1:] == key[:, :-1]) | (equal_nan & nan[:, 1:] & nan[:, :-1])
    starts = mask.copy()
    starts[:, 1:] &= ~(same.all(-1) & mask[:, :-1])
    slot = np.where(mask, np.minimum(starts.cumsum(-1) - 1, size), size)

    values = _padding(fill_value, x.dtype, batch, (size, x.shape[-1]))
    index = np.full((rows, size), length, np.int32)
    row, column = np.nonzero(starts & (slot < size))
    values[row, slot[row, column]] = x[row, column]
    index[row, slot[row, column]] = order[row, column]
    bins = (slot + np.arange(rows)[:, None] * (size + 1)).ravel()
    counts = np.bincount(bins, minlength=rows * (size + 1)).reshape(rows, size + 1)[:, :size]
    inverse = np.empty((rows, length), np.int32)
    np.put_along_axis(inverse, order, slot, -1)
    return Runs(
        values.reshape(*batch, size, *parts),
        counts.astype(np.int32).reshape(*batch, size),
        starts.sum(-1, np.int32).reshape(batch),
        index.reshape(*batch, size),
        inverse.reshape(*batch, length),
    )


def _slots(counts, batch, runs, size):
    """The row, the position and the run of each slot of the expanded rows that is not padding."""
    counts = np.broadcast_to(counts, (*batch, runs)).reshape(math.prod(batch), runs)
    clamped = np.clip(counts.astype(np.float64), 0, size).astype(np.int64)
    ends = np.minimum(clamped.cumsum(-1), size)
    flat = np.repeat(np.arange(counts.size), np.diff(ends, prepend=0).ravel())
    row, run = np.divmod(flat, max(runs, 1))
    return row, np.arange(row.size) - np.searchsorted(row, row), run


def repeat_interleave(x, counts, axis, size, fill_value=0):
    """`repeat_interleave`. A negative count is zero. `fill_value` may have one element a row."""
    axis %= x.ndim
    batch, runs, features = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    row, position, run = _slots(counts, batch, runs, size)
    result = _padding(fill_value, x.dtype, batch, (size, *features))
    result[row, position] = x.reshape(len(result), runs, *features)[row, run]
    return result.reshape(*batch, size, *features)


def sum_segments(expanded, counts, axis):
    """The gradient of `decode`, added in 64 bits and rounded once. `counts` is `[..., R]`."""
    axis %= expanded.ndim
    batch, size, features = expanded.shape[:axis], expanded.shape[axis], expanded.shape[axis + 1 :]
    runs = np.shape(counts)[-1]
    row, position, run = _slots(counts, batch, runs, size)
    terms = _widen(expanded).reshape(math.prod(batch), size, *features)
    sums = np.zeros((len(terms), runs, *features), terms.dtype)
    np.add.at(sums, (row, run), terms[row, position])
    return _narrow(sums, expanded.dtype).reshape(*batch, runs, *features)


def sum_copies(tiled, shape):
    """The gradient of tiling an array of `shape`, added in 64 bits and rounded once."""
    padded = (1,) * (tiled.ndim - len(shape)) + tuple(shape)
    split = [n for big, small in zip(tiled.shape, padded, strict=True) for n in _pair(big, small)]
    sums = _widen(tiled).reshape(split).sum(tuple(range(0, len(split), 2)))
    return _narrow(np.asarray(sums), tiled.dtype).reshape(shape)


def _pair(big, small):
    return big // max(small, 1), small


def _widen(x):
    if x.dtype in COMPLEX:
        return x.astype(np.complex128)
    return x.astype(np.float64 if is_inexact(x.dtype) else np.int64)


def _narrow(sums, dtype):
    return exact_cast.cast(sums, dtype) if dtype in FLOATS else sums.astype(dtype)
