"""The fast references agree with slow ones that are plainly right."""

import itertools

import exact_cast
import numpy as np
import pytest
import reference
from samples import NUMBERS, assert_same, edge_values, random_counts, random_mask, small_integers


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_array_cast_agrees_with_rational_arithmetic(source):
    pool = (exact_cast.all_values if source.itemsize <= 2 else exact_cast.boundary_values)(source)
    x = np.concatenate([np.random.default_rng(0).choice(pool, 300), edge_values(source)])
    for dtype, saturate in itertools.product(NUMBERS, (False, True)):
        expected = np.array([exact_cast.cast_one(v, dtype, saturate) for v in x.tolist()], dtype)
        assert_same(exact_cast.cast(x, dtype, saturate), expected, dtype, any_nan=True)


def test_encode_agrees_with_groupby():
    x, where = random_counts(200, most=1), random_mask(200)
    groups = itertools.groupby(range(200), lambda i: (x[i], where[i]))
    members = [list(group) for (_, kept), group in groups if kept]
    runs, n = reference.encode(x, where=where, fill_value=9), len(members)
    assert runs.num_runs == n
    assert runs.values.tolist() == [x[run[0]] for run in members] + [9] * (200 - n)
    assert runs.counts.tolist() == [len(run) for run in members] + [0] * (200 - n)
    assert runs.index.tolist() == [run[0] for run in members] + [200] * (200 - n)
    slots = {i: slot for slot, run in enumerate(members) for i in run}
    assert runs.inverse.tolist() == [slots.get(i, 200) for i in range(200)]


def test_unique_agrees_with_numpy():
    x = small_integers(100, np.float32)
    x[::7] = np.nan
    values, index, inverse, counts = np.unique(x, True, True, True)
    runs = reference.unique(x, size=len(values))
    for actual, expected in zip(runs, (values, counts, len(values), index, inverse), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_repeat_interleave_agrees_with_numpy_repeat():
    x, counts = small_integers((4, 9, 2), np.int32), random_counts((4, 9))
    for row, own, actual in zip(
        x, counts, reference.repeat_interleave(x, counts, 1, 14, 7), strict=True
    ):
        padded = np.concatenate([np.repeat(row, own, 0), np.full((14, 2), 7, np.int32)])
        assert_same(actual, padded[:14])


def test_sums_are_the_adjoints_of_decode_and_tile():
    x, y = small_integers((4, 9, 2), np.int32), small_integers((4, 18, 2), np.int32, seed=1)
    counts = random_counts((4, 9), most=4)
    forward = reference.repeat_interleave(x, counts, 1, 18)
    assert np.vdot(forward, y) == np.vdot(x, reference.sum_segments(y, counts, 1))
    assert np.vdot(np.tile(x, (2, 1)), y) == np.vdot(x, reference.sum_copies(y, x.shape))
