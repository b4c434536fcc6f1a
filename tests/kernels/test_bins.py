"""The sums into bins, on rows around the edges of their chunks."""

import math

import numpy as np
import pytest
import selection_reference
from direct import Kernels
from programs import needs_cuda_build
from samples import assert_same, random_bits, small_integers

from jax_baracuda._ops.segment_sum import _GPU_TABLE_BYTES, _MAX_IN_BUCKETS, SumIntoBins


@pytest.fixture
def has_buckets(kernels):
    if kernels.platform == "cpu":
        pytest.skip("only CUDA has buckets")


def draw_ids(kernels, shape, num_segments):
    ids = kernels.rng.integers(-1, num_segments + 1, shape, np.int32)
    # These differ from an id that is in range only in their high bits.
    strays = ids + np.int32(kernels.pick([2**14, 2**16, 2**27, -(2**31) + 1]))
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
        rows, features = kernels.pick([1, 3]), kernels.pick([1, 1, 2, 3, 4, 7, 8])
        most = _GPU_TABLE_BYTES // np.dtype(dtype).itemsize // features
        num_segments = kernels.pick([1, most, min(kernels.length(most), most)])
        data = small_integers((rows, length, features), dtype)
        ids = draw_ids(kernels, kernels.pick([(length,), (rows, length)]), num_segments)
        check(kernels, data, ids, num_segments)
    kernels.assert_reached("bins")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("features", "num_segments"), [(1, 4096), (1, 100), (3, 600), (7, 290), (8, 5)]
)
def test_ids_that_repeat_seldom_often_and_in_long_runs(kernels, dtype, features, num_segments):
    """Neighbours come in threes here and there, and in one step of five they are all alike."""
    ids = kernels.rng.integers(-1, num_segments, 96 * 1500, np.int32)
    ids[1::96] = ids[3::96] = ids[::96]
    ids[:48_000].reshape(-1, 32)[::5] = 2
    ids[-3000:] %= 5
    ids[60_000:70_000], ids[70_000:80_000] = 3, num_segments
    data = small_integers((1, len(ids), features), dtype)
    check(kernels, data, ids, num_segments)
    data = kernels.rng.standard_normal(data.shape, dtype)
    op = SumIntoBins("native", 1, num_segments)
    assert_same(kernels.call(op, data, ids)[0], kernels.call(op, data, ids)[0])


@pytest.mark.parametrize("features", [1, 3])
def test_any_number_of_peers_in_any_lanes(kernels, features):
    """Each step of 32 slices has runs of one length, shuffled."""
    steps = np.arange(640)[:, None]
    ids = kernels.rng.permuted(np.arange(32) // (steps % 32 + 1) + steps, axis=1).ravel()
    check(kernels, small_integers((1, len(ids), features), "f4"), ids.astype(np.int32), 1024)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_have_the_same_bits_whether_or_not_their_steps_are_crowded(kernels, dtype):
    """So it cannot matter in which order a card serves the claims."""
    steps, lanes = np.ogrid[:640, :32]
    data = kernels.rng.standard_normal(steps.size * lanes.size, dtype)
    sums = []
    for others in [100 + lanes, 100]:
        ids = np.where(lanes % 4 == 1, steps % 97, others).astype(np.int32).ravel()
        sums += kernels.call(SumIntoBins("native", 0, 1024), data, ids)
    assert np.all(sums[0][:97] != 0)
    assert_same(sums[0][:97], sums[1][:97])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_term_that_looks_like_a_claim_is_a_nan(kernels, dtype):
    """Its bits are those with which a lane marks a bin. No other sum may notice."""
    data, ids = np.ones(20_000, dtype), np.arange(20_000, dtype=np.int32) % 1500
    data[7::1500] = np.inf
    data.view(f"u{data.itemsize}")[7::1500] += 35
    expected = np.where(np.arange(1500) == 7, np.nan, np.bincount(ids)).astype(dtype)
    (sums,) = kernels.call(SumIntoBins("native", 0, 1500), data, ids)
    assert_same(sums, expected, any_nan=True)


@pytest.mark.parametrize("num_segments", [1, 700])
def test_integers_of_eight_bytes_carry_and_wrap(kernels, num_segments):
    data = random_bits((2, 50_001, 3), np.dtype("i8"))
    check(kernels, data, draw_ids(kernels, data.shape[:2], num_segments), num_segments)


@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize(("features", "num_segments"), [(6, 585), (31, 9), (61, 134), (64, 128)])
def test_slices_of_many_parts(kernels, dtype, features, num_segments):
    data = small_integers((2, 5001, features), dtype)
    check(kernels, data, draw_ids(kernels, (2, 5001), num_segments), num_segments)


def test_row_whose_chunks_run_in_several_waves(kernels):
    data = small_integers((1, 2**22 + 5, 7), "f4")
    check(kernels, data, kernels.rng.integers(-1, 301, data.shape[1], np.int32), 300)


@pytest.mark.parametrize("features", [1, 2, 3, 4])
@pytest.mark.usefixtures("has_buckets")
def test_sums_by_way_of_buckets_match_numpy(kernels, features):
    fewest, most = _GPU_TABLE_BYTES // (4 * features) + 1, _MAX_IN_BUCKETS[features]
    for length in [1, 2048, 2049, 20_001, 150_001] * 2:
        rows = kernels.pick([1, 3])
        num_segments = kernels.pick([fewest, most, min(fewest + kernels.length(most), most)])
        data = small_integers((rows, length, features), kernels.pick(["f4", "i4"]))
        ids = draw_ids(kernels, kernels.pick([(length,), (rows, length)]), num_segments)
        check(kernels, data, ids, num_segments, in_buckets=True)
    check(kernels, data, np.full(length, most, np.int32), most, in_buckets=True)
    kernels.assert_reached("buckets")


@pytest.mark.parametrize("features", [1, 2, 3, 4])
@pytest.mark.usefixtures("has_buckets")
def test_buckets_with_enlarged_tables(kernels, features):
    """One bucket has several chunks, and the last one is not whole."""
    data = small_integers((2, 100_001, features), "f4")
    for halvings in range(4):
        num_segments = (_MAX_IN_BUCKETS[features] >> halvings) - 3
        ids = kernels.rng.integers(-9, num_segments + 9, data.shape[:2], np.int32)
        ids[1, ::2] %= 500
        check(kernels, data, ids, num_segments, in_buckets=True)


@pytest.mark.parametrize(
    ("features", "num_segments"), [(1, 2**20), (2, 2**19 - 5), (3, 2**19), (4, 5000)]
)
@pytest.mark.usefixtures("has_buckets")
def test_buckets_that_are_searched_in_many_tiles(kernels, features, num_segments):
    data = small_integers((2, 2**22 + 3, features), "f4")
    ids = kernels.rng.integers(-9, num_segments + 9, data.shape[:2], np.int32)
    ids[1, 9000:-9000].sort()
    for each in [ids, ids[1]]:
        check(kernels, data, each, num_segments, in_buckets=True)


@pytest.mark.usefixtures("has_buckets")
def test_sums_by_way_of_buckets_have_the_same_bits_on_every_card(kernels):
    """Seven calls in a row are planned for every card."""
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


@needs_cuda_build
def test_cuda_has_room_for_tables_of_every_size():
    kernels, data, ids = Kernels("cuda"), np.ones(9, "f4"), np.ones(9, np.int32)
    for num_segments in range(1, _GPU_TABLE_BYTES // 4 + 1):
        plan = kernels.plan(SumIntoBins("native", 0, num_segments), data, ids)
        assert plan["kernel"] == "sum_into_bins"


@needs_cuda_build
@pytest.mark.parametrize(
    ("dtype", "features", "num_segments", "message"),
    [
        ("f8", 1, 4097, "may have 32768 bytes, got 32776"),
        ("f4", 5, 1639, "may have 32768 bytes, got 32780"),
        ("f4", 65, 1, "may have 64 elements, got 65"),
        *[("f4", k, most + 1, f"may be {most} segments") for k, most in _MAX_IN_BUCKETS.items()],
    ],
)
def test_cuda_refuses_what_neither_a_table_nor_buckets_hold(dtype, features, num_segments, message):
    data, ids = np.ones((9, features), dtype), np.ones(9, np.int32)
    with pytest.raises(ValueError, match=message):
        Kernels("cuda").plan(SumIntoBins("native", 1, num_segments, in_buckets=True), data, ids)
