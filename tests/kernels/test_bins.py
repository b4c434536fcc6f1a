"""The sums into bins, on rows around the edges of their chunks."""

import math

import numpy as np
import pytest
import selection_reference
from direct import Kernels
from samples import assert_same, small_integers

import jax_baracuda as jb
from jax_baracuda._ops.segment_sum import _MAX_IN_BUCKETS, SumIntoBins


def draw_ids(kernels, shape, num_segments):
    ids = kernels.rng.integers(-1, num_segments + 1, shape, np.int32)
    # These differ from an id that is in range only in bits that no lane votes on.
    strays = ids + np.int32(kernels.pick([2**12, 2**16, -(2**31) + 1]))
    return kernels.pick(
        [ids, np.sort(ids), ids % 3, 0 * ids, np.where(kernels.mask(shape), strays, ids)]
    )


def check(kernels, data, ids, num_segments, in_buckets=False):
    (sums,) = kernels.call(SumIntoBins("native", 1, num_segments, in_buckets), data, ids)
    pairs = zip(data, np.broadcast_to(ids, data.shape[:2]), strict=True)
    expected = [selection_reference.segment_sum(*pair, num_segments) for pair in pairs]
    assert_same(sums, np.stack(expected), f"{data.shape} into {num_segments}")


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
def test_sums_match_numpy(kernels, dtype):
    for length in [1, 33, 2047, 4096, 4097, 70_001] * 2:
        rows, features = kernels.pick([1, 3]), kernels.pick([1, 1, 2, 3, 4, 8])
        most = 8192 // np.dtype(dtype).itemsize // features
        num_segments = kernels.pick([1, most, min(kernels.length(most), most)])
        data = small_integers((rows, length, features), dtype)
        ids = draw_ids(kernels, kernels.pick([(length,), (rows, length)]), num_segments)
        check(kernels, data, ids, num_segments)
    kernels.assert_reached("bins")


@pytest.mark.parametrize(("features", "num_segments"), [(1, 2048), (3, 600), (7, 290)])
def test_few_repeats_among_neighbours_and_then_many(kernels, features, num_segments):
    """Ids come in threes here and there, beside one that is 1,024 larger and so has their mark."""
    ids = kernels.rng.integers(-1, num_segments, 96 * 730, np.int32)
    ids[5::96] = ids[9::96] = ids[::96] % 1024
    ids[7::96] = ids[5::96] + 1024
    ids[-3000:] %= 5
    data = small_integers((1, len(ids), features), np.float32)
    check(kernels, data, ids, num_segments)
    data = kernels.rng.standard_normal(data.shape, np.float32)
    first, again = (
        kernels.call(SumIntoBins("native", 1, num_segments), data, ids) for _ in range(2)
    )
    assert_same(again[0], first[0])


@pytest.mark.parametrize("features", [1, 2, 3, 4])
def test_sums_by_way_of_buckets_match_numpy(kernels, features):
    if kernels.platform == "cpu":
        pytest.skip("only CUDA has buckets")
    fewest, most = 2048 // features + 1, _MAX_IN_BUCKETS[features]
    for length in [1, 2048, 2049, 20_001, 150_001] * 2:
        rows = kernels.pick([1, 3])
        num_segments = kernels.pick([fewest, most, min(fewest + kernels.length(most), most)])
        data = small_integers((rows, length, features), kernels.pick(["f4", "i4"]))
        ids = draw_ids(kernels, kernels.pick([(length,), (rows, length)]), num_segments)
        check(kernels, data, ids, num_segments, in_buckets=True)
    check(kernels, data, np.full(length, most, np.int32), most, in_buckets=True)
    kernels.assert_reached("buckets")


@pytest.mark.parametrize(("features", "num_segments"), [(1, 2**20), (2, 2**19 - 5), (4, 5000)])
def test_buckets_that_are_searched_in_many_tiles(kernels, features, num_segments):
    if kernels.platform == "cpu":
        pytest.skip("only CUDA has buckets")
    data = small_integers((2, 2**22 + 3, features), "f4")
    ids = kernels.rng.integers(-9, num_segments + 9, data.shape[:2], np.int32)
    ids[1, 9000:-9000].sort()
    for each in [ids, ids[1]]:
        check(kernels, data, each, num_segments, in_buckets=True)


def test_sums_by_way_of_buckets_have_the_same_bits_on_every_card(kernels):
    """Seven calls in a row are planned for every card."""
    if kernels.platform == "cpu":
        pytest.skip("only CUDA has buckets")
    data = kernels.rng.standard_normal((600_000, 3), np.float32)
    ids = kernels.rng.integers(5000, size=len(data), dtype=np.int32)
    op = SumIntoBins("native", 1, 5000, in_buckets=True)
    first, *others = (kernels.call(op, data, ids)[0] for _ in range(7))
    np.testing.assert_allclose(first, selection_reference.segment_sum(data, ids, 5000), atol=1e-4)
    for sums in others:
        assert_same(sums, first)


def test_dropped_nan_reaches_no_sum(kernels):
    data, ids = np.float32([1, np.nan, 4, np.inf] * 2000), np.int32([0, 64, 1, -63] * 2000)
    assert_same(kernels.call(SumIntoBins("native", 0, 2), data, ids)[0], np.float32([2000, 8000]))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_cpu_takes_tables_of_any_size(dtype):
    """In one chunk and in several, within the cache and beyond it."""
    kernels = Kernels("cpu")
    problems = [(1, 1, 200_000), (30_000, 17, 50), (99_999, 3, 70_001), (2**21 + 1, 1, 2**17 + 1)]
    for length, features, num_segments in problems:
        data = small_integers((2, length, features), dtype)
        ids = kernels.rng.integers(-1, num_segments + 1, (2, length), np.int32)
        check(kernels, data, ids, num_segments)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("num_segments", [3, 2**18], ids=["many chunks", "one chunk"])
def test_cpu_rounds_a_long_sum_once_and_keeps_infinities(dtype, num_segments):
    data, ids = np.full(2**20, 0.1, dtype), np.zeros(2**20, np.int32)
    data[:4], ids[:6] = [np.inf, 1, np.inf, -np.inf], [1, 1, 2, 2, 1, 2]
    (sums,) = Kernels("cpu").call(SumIntoBins("native", 0, num_segments), data, ids)
    assert_same(sums[:3], np.array([math.fsum(data[6:]), np.inf, np.nan], dtype), any_nan=True)


@pytest.mark.skipif("cuda" not in jb.native_platforms(), reason="no CUDA kernels")
@pytest.mark.parametrize(
    ("dtype", "features", "num_segments", "message"),
    [
        ("f8", 1, 1025, "may have 8192 bytes, got 8200"),
        ("f4", 5, 410, "may have 8192 bytes, got 8200"),
        *[("f4", k, most + 1, f"may be {most} segments") for k, most in _MAX_IN_BUCKETS.items()],
    ],
)
def test_cuda_refuses_what_neither_a_table_nor_buckets_hold(dtype, features, num_segments, message):
    data, ids = np.ones((9, features), dtype), np.ones(9, np.int32)
    with pytest.raises(ValueError, match=message):
        Kernels("cuda").plan(SumIntoBins("native", 1, num_segments, in_buckets=True), data, ids)
