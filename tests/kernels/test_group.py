"""`group_by`, on rows around the edges of its tiles and numbers of groups around its digits'."""

import itertools

import numpy as np
import pytest
import selection_reference
from samples import INTEGERS, assert_same, edge_values, random_bits

from jax_baracuda._ops.group_by import GroupBy

GROUPS = [0, 1, 2, 100, 128, 255, 256, 257, 511, 512, 513, 5000, 2**16, 2**18, 2**18 + 1]


def strays(dtype, num_groups):
    """Keys that a careless range check lets in: negative ones, and groups with a high bit added."""
    near = [num_groups, num_groups + 1, *(2**bit + 1 for bit in (7, 8, 9, 15, 16, 31, 32, 63))]
    return np.concatenate([np.array(near, np.uint64).astype(dtype), edge_values(dtype)])


def draw_row(kernels, length, dtype, num_groups):
    top = max(min(num_groups, np.iinfo(dtype).max + 1), 1)
    keys = kernels.rng.integers(top, size=length)
    arrange = kernels.pick(
        [
            lambda: keys,
            lambda: keys,
            lambda: np.sort(keys),
            lambda: np.full(length, top - 1),
            lambda: keys % 200,
            lambda: keys & ~0x1FF,
            lambda: np.where(kernels.mask((length,)), top // 2, keys),
        ]
    )
    keys = arrange().astype(dtype)
    if kernels.chance(0.4):
        return keys
    others = kernels.rng.choice(strays(dtype, num_groups), length)
    others = kernels.pick([others, others, random_bits(length, dtype, length)])
    return np.where(kernels.mask((length,)), others, keys)


def draw_keys(kernels, rows, length, dtype, num_groups):
    """Up to three stretches of rows, each drawn in a way of its own."""
    stretches = np.array_split(range(rows), min(rows, 3))
    keys = [draw_row(kernels, len(each) * length, dtype, num_groups) for each in stretches]
    return np.concatenate(keys).reshape(rows, length)


def check(kernels, keys, num_groups, inverse=False):
    op = GroupBy("native", num_groups, inverse or kernels.chance(0.5))
    expected = selection_reference.group_by(keys, num_groups)
    names = ["order", "counts"] + ["inverse"] * op.inverse
    for name, result in zip(names, kernels.call(op, keys), strict=True):
        assert_same(result, getattr(expected, name), f"{name} of {keys.dtype}{keys.shape}, {op}")


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_short_rows_match_numpy(kernels, dtype):
    for num_groups in GROUPS:
        for length in [kernels.length(16), kernels.length(4095), kernels.pick([2049, 4095, 4096])]:
            most_rows = min(10_000 // length, 100_000 // (num_groups + 1)) + 2
            rows = kernels.pick([1, 2, most_rows])
            check(kernels, draw_keys(kernels, rows, length, dtype, num_groups), num_groups)
    kernels.assert_reached("short groupings")


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_long_rows_match_numpy(kernels, dtype):
    lengths = [4097, 6143, 6144, 6145, 12_288, 20_001]
    for num_groups in GROUPS:
        rows, length = kernels.pick([1, 1, 3]), kernels.pick(lengths)
        check(kernels, draw_keys(kernels, rows, length, dtype, num_groups), num_groups)
    for rows, length in [(1, 66_000), (2, 100_001)]:
        num_groups = kernels.pick(GROUPS)
        check(kernels, draw_keys(kernels, rows, length, dtype, num_groups), num_groups)
    check(kernels, draw_keys(kernels, 80, 4097, dtype, 100), 100)
    kernels.assert_reached("long groupings")
    if dtype.itemsize > 1:
        kernels.assert_reached("groupings of wide keys")


@pytest.mark.parametrize("num_groups", [300, 2**16, 2**21 + 1])
def test_row_of_more_tiles_than_a_block_looks_back_over(kernels, num_groups):
    keys = kernels.rng.integers(-9, num_groups + 9, (1, 250_001), np.int32)
    check(kernels, keys, num_groups)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u8"])
def test_bins_that_fit_in_bytes_in_all_tiles_in_some_or_in_none(kernels, dtype):
    """Of 256 groups, the bin of the keys that are left out is the first that does not."""
    for num_groups, length in itertools.product([255, 256, 257], [4097, 20_001, 600_001]):
        keys = kernels.rng.integers(num_groups, size=(600_001 // length, length)).astype(dtype)
        keys.flat[kernels.rng.integers(keys.size, size=20)] = np.iinfo(dtype).max
        check(kernels, keys, num_groups)
    kernels.assert_reached("long groupings")


def test_split_at_once_of_full_tiles_of_one_group(kernels):
    """The starts of their bins are added in 16 bits."""
    for length, num_groups in [(130 * 4096, 3), (60 * 4096 + 1, 512)]:
        keys = np.full((1, length), 2, np.int32)
        keys[0, -5000:] = kernels.rng.integers(-1, num_groups, 5000)
        for _ in range(2):
            check(kernels, keys, num_groups)


@pytest.mark.parametrize("num_groups", [512, 2**16, 2**21 + 1])
def test_rows_of_large_tiles_and_windows(kernels, num_groups):
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    keys = kernels.rng.integers(-9, num_groups + 9, (2, 2**22 + 7), np.int32)
    check(kernels, keys, num_groups, inverse=True)


@pytest.mark.parametrize("dtype", ["i2", "i4", "u8"])
def test_rows_of_buckets(kernels, dtype):
    """Their buckets are empty, of a few keys and of many tiles, and the last may lack groups."""
    for num_groups, length in [(513, 4097), (5000, 5000), (2**15, 70_001), (2**18, 2**18 + 5)]:
        for rows in [1, 1, 2]:
            check(kernels, draw_keys(kernels, rows, length, dtype, num_groups), num_groups)
            assert kernels.platform == "cpu" or kernels.last_kernel == "split_buckets"
    kernels.assert_reached("groupings in buckets")


def test_buckets_of_too_many_chunks_to_wait_for_beside_smaller_ones(kernels):
    """Some lie in every tile, some in a few far apart, and one has the keys that are left out."""
    keys = kernels.rng.integers(5000, size=(2, 900_001), dtype=np.int32)
    keys[:, ::3] %= 7
    keys[:, 1::3] = -1
    keys[0, :99] = keys[0, -99:] = keys[1, 500_000:520_000] = 5999
    for inverse in [False, True]:
        check(kernels, keys, 6000, inverse)
        assert kernels.platform == "cpu" or kernels.last_kernel == "split_buckets"


@pytest.mark.parametrize(("dtype", "num_groups"), [("i1", 300), ("i2", 300), ("i4", 512)])
def test_very_long_rows_of_few_groups(kernels, dtype, num_groups):
    """The first row is even. The second has a group that fills most tiles, and sparse ones."""
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    top = min(num_groups + 9, np.iinfo(dtype).max)
    keys = kernels.rng.integers(-9, top, (2, 3 * 2**24 + 5), dtype)
    keys[1, 5000:-5000] = 3
    order, counts = kernels.call(GroupBy("native", num_groups), keys)
    for row, row_order, row_counts in zip(keys, order, counts, strict=True):
        groups = np.minimum(row.astype(np.uint16), num_groups)
        assert np.array_equal(row_order, np.argsort(groups, kind="stable"))
        assert np.array_equal(row_counts, np.bincount(groups)[:num_groups])
    kernels.assert_reached("groupings of very long rows")


def test_last_place_of_the_last_group_may_set_all_of_a_word(kernels):
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    keys = kernels.rng.integers(2**18, size=(1, 2**23), dtype=np.int32)
    keys[0, -1] = 2**18 - 1
    check(kernels, keys, 2**18)
    assert kernels.last_kernel == "split_buckets"


def test_scan_of_more_tiles_than_a_block_takes_at_once(kernels):
    check(kernels, kernels.rng.integers(-1, 7, (2100, 4097), np.int8), 6)


def test_inverse_of_windows_that_are_sorted_twice(kernels):
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    keys = kernels.rng.integers(1000, size=(2, 2**25 + 77), dtype=np.int16)
    check(kernels, keys, 1000, inverse=True)
    kernels.assert_reached("windows that are sorted twice")


def test_rows_with_no_key_in_range_keep_their_order(kernels):
    for length, num_groups in itertools.product([1, 700, 13_000], [0, 5, 70_000]):
        check(kernels, kernels.rng.integers(-99, 0, (2, length), np.int32), num_groups)


def test_empty_rows_have_empty_groups(kernels):
    for rows, num_groups in [(3, 0), (3, 5), (5000, 2), (2, 70_001)]:
        check(kernels, np.zeros((rows, 0), np.int16), num_groups)
