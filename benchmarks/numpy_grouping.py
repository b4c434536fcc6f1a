"""NumPy's ways to select, group and deduplicate. But for `group_by`, they flatten the rows."""

from functools import partial

import numpy as np
from jax import Array

from benchmarks import grouping_cases, selection_cases
from benchmarks.cases import Case
from benchmarks.contenders import Solution

# Up to this many features, a `bincount` for each is faster than sorting the slices.
_FEW_FEATURES = 8


def solve(case: Case, inputs: tuple[Array, ...], expected: list[Array]) -> Solution | None:
    x, wanted = np.asarray(inputs[0]), [np.asarray(each) for each in expected]
    match case:
        case selection_cases.Compress(gradient=False):
            slices, mask = x.reshape(-1, *x.shape[2:]), np.asarray(inputs[1]).ravel()
            return Solution(
                lambda: slices.compress(mask, 0),
                lambda got: np.array_equal(got, _without_padding(*wanted)),
            )
        case selection_cases.TrueIndices():
            return Solution(
                lambda: np.flatnonzero(x),
                lambda got: np.array_equal(got % x.shape[1], _without_padding(*wanted)),
            )
        case grouping_cases.GroupBy():
            return Solution(
                partial(_group_by, case.num_groups, x),
                lambda got: all(map(np.array_equal, got, wanted)),
            )
        case grouping_cases.UniqueWithOption():
            return Solution(
                lambda: np.unique(x.ravel(), return_inverse=True, return_counts=True),
                lambda got: np.array_equal(got[0][got[1]], x.ravel()) and _encodes(x, *got[::2]),
            )
        case grouping_cases.Unique():
            return Solution(lambda: np.unique(x, return_counts=True), lambda got: _encodes(x, *got))
        case grouping_cases.UniquePairs():
            return Solution(
                partial(_unique_pairs, x), lambda got: _encodes(_words(x), _words(got[0]), got[1])
            )
        case grouping_cases.SegmentSum(gradient=False):
            return Solution(
                partial(_segment_sum, case.num_segments, x, np.asarray(inputs[1])),
                lambda got: np.array_equal(got.reshape(wanted[0].shape), wanted[0]),
            )
    return None


def _without_padding(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return values[np.arange(values.shape[1]) < counts[:, None]]


def _encodes(x: np.ndarray, values: np.ndarray, counts: np.ndarray) -> bool:
    are_distinct = bool((values[1:] != values[:-1]).all())
    return are_distinct and np.array_equal(values.repeat(counts), np.sort(x, None))


def _group_by(num_groups: int, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stable sort of keys of up to 16 bits is by radix."""
    order = keys.astype(np.min_scalar_type(num_groups - 1)).argsort(stable=True)
    bins = keys + num_groups * np.arange(len(keys))[:, None]
    return order, np.bincount(bins.ravel(), minlength=len(keys) * num_groups).reshape(len(keys), -1)


def _words(pairs: np.ndarray) -> np.ndarray:
    return (pairs[..., 0].astype(np.int64) << 32) + pairs[..., 1] + 2**31


def _unique_pairs(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    words, counts = np.unique(_words(pairs), return_counts=True)
    return np.stack([words >> 32, words - 2**31], 1).astype(np.int32), counts


def _segment_sum(num_segments: int, data: np.ndarray, ids: np.ndarray) -> np.ndarray:
    slices = data.reshape(len(data), -1)
    if slices.shape[1] <= _FEW_FEATURES:
        columns = [np.bincount(ids, column, num_segments) for column in slices.T]
        return np.stack(columns, 1).astype(data.dtype)
    (order,), (counts,) = _group_by(num_segments, ids[None])
    starts, sums = counts.cumsum() - counts, np.zeros((num_segments, slices.shape[1]), np.float32)
    # Adds every segment's first slice, then its second, and so on: `reduceat` is slow on slices.
    for step in range(counts.max()):
        (unfinished,) = np.nonzero(counts > step)
        sums[unfinished] += slices[order[starts[unfinished] + step]].astype(np.float32, copy=False)
    return sums.astype(data.dtype, copy=False)
