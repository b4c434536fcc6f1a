"""repeat_interleave and its gradient, on counts around the edges of their chunks and pieces."""

import math

import numpy as np
import pytest
import reference
from samples import SUMMANDS, WHOLE_BYTES, assert_same, random_bits, small_integers
from segment_problems import draw_counts, draw_problem

from jax_baracuda._ops.repeat_interleave import RepeatInterleave, RepeatInterleaveGrad


def check_repeats(kernels, dtype, rows, counts, size, features):
    x = random_bits((rows, counts.shape[-1], *features), dtype, size)
    fill = random_bits(kernels.pick([(), (rows,)]), dtype, 1)
    (y,) = kernels.call(RepeatInterleave("native", len(features), size), x, counts, fill)
    expected = reference.repeat_interleave(x, counts, 1, size, fill)
    assert_same(y, expected, f"{dtype}{x.shape} by {counts.dtype}{counts.shape} to {size}")


def check_sums(kernels, dtype, rows, counts, size, features):
    x = small_integers((rows, size, *features), dtype, size)
    (y,) = kernels.call(RepeatInterleaveGrad("native", len(features)), x, counts)
    expected = reference.sum_segments(x, counts, 1)
    assert_same(y, expected, f"{dtype}{x.shape} by {counts.dtype}{counts.shape}", any_nan=True)


@pytest.mark.parametrize("has_features", [False, True])
def test_repeats_match_numpy(kernels, has_features):
    for _ in range(120):
        dtype = kernels.pick([*WHOLE_BYTES[:17], np.dtype(np.complex128)])
        check_repeats(kernels, dtype, *draw_problem(kernels, dtype, has_features))
    kernels.assert_reached("repeats")


@pytest.mark.parametrize("has_features", [False, True])
def test_sums_match_exact_sums(kernels, has_features):
    for _ in range(120):
        dtype = kernels.pick(SUMMANDS)
        check_sums(kernels, dtype, *draw_problem(kernels, dtype, has_features))
    kernels.assert_reached("wide reductions" if has_features else "narrow reductions")


@pytest.mark.parametrize("features", [(), (3,), (64,), (100,), (267,)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_order_of_additions_does_not_follow_the_buffers_addresses(kernels, dtype, features):
    """XLA aligns every buffer to a vector. Off that, the CUDA planner may take another kernel."""
    size = 60_001 // math.isqrt(math.prod(features)) ** 2 * 3
    counts = kernels.rng.integers(0, 400, (3, size // 190), np.int32)
    x = kernels.rng.normal(size=(3, size, *features)).astype(dtype)
    first_of = {}
    for _ in range(12):
        (result,) = kernels.call(RepeatInterleaveGrad("native", len(features)), x, counts)
        assert_same(result, first_of.setdefault(kernels.last_kernel, result))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_nan_and_infinity_stay_in_their_own_segments(kernels, dtype):
    counts = kernels.rng.integers(0, 9, (5, 1501), np.int32)
    x = small_integers((5, 6501), dtype)
    x[:, ::37], x[:, -1] = np.inf, np.nan
    owners = reference.repeat_interleave(np.tile(np.arange(1501), (5, 1)), counts, 1, 6501, 1501)
    expected = np.zeros((5, 1502))
    np.add.at(expected, (np.arange(5)[:, None], owners), x)
    (sums,) = kernels.call(RepeatInterleaveGrad("native", 0), x, counts)
    assert_same(sums, expected[:, :-1].astype(dtype), any_nan=True)


@pytest.mark.parametrize("check", [check_repeats, check_sums])
def test_row_of_more_chunks_than_a_block_has_threads(kernels, check):
    counts = kernels.rng.integers(0, 3, (2, 700_001), np.int8).astype(np.int32)
    # These put the chunks far from where even counts would.
    counts[0, 5], counts[1, 1000:] = 1_500_000, 0
    check(kernels, np.dtype(np.float32), 2, counts, 2_100_000, ())
    kernels.assert_reached("many chunks")


def test_row_of_more_chunks_than_are_scanned_at_once(kernels):
    # Slices of 15 bytes make the shortest chunks.
    counts = (kernels.rng.random((1, 11_000_003)) < 0.01).astype(np.int8)
    x = np.broadcast_to(random_bits((1, counts.size, 1), np.uint8), (1, counts.size, 15))
    size, fill = int(counts.sum()), np.zeros((), np.uint8)
    (y,) = kernels.call(RepeatInterleave("native", 1, size), x, counts, fill)
    assert_same(y, x[:, counts[0] > 0])


@pytest.mark.parametrize("check", [check_repeats, check_sums])
def test_very_many_rows_of_several_chunks(kernels, check):
    counts = kernels.rng.integers(0, 3, (1201, 4099), np.int8)
    counts[0, 7:70], counts[1, :3000], counts[2] = 127, 0, 5
    for _ in range(2):
        check(kernels, np.dtype(np.int8), len(counts), counts, 7000, ())
    # On CUDA each block walks a row, and so needs no table of the chunks.
    assert "total_chunks" not in {name for name, _ in kernels.reached}


@pytest.mark.parametrize("features", [(), (5,), (64,), (267,)])
def test_segments_across_very_many_pieces(kernels, features):
    long = 1_200_000 // (features[0] if features else 1)
    counts = np.array([[3, long, 0, long, 5], [0, 0, 2 * long, 1, 1]])
    check_sums(kernels, np.dtype(np.float32), 2, counts, 2 * long + 9, features)


@pytest.mark.parametrize("check", [check_repeats, check_sums])
def test_rows_without_segments_or_without_slots(kernels, check):
    for features in [(), (64,)]:
        check(kernels, np.dtype(np.float32), 3, np.zeros((3, 0), np.int32), 20_000, features)
        check(kernels, np.dtype(np.float32), 3, np.ones((3, 5000), np.int32), 0, features)


def test_many_rows_of_a_few_segments(kernels):
    for segments in list(range(1, 10)) * 5:
        rows, size = (
            kernels.pick([2, 700, 5000]),
            kernels.pick([1, segments, 2 * segments, 4 * segments + 3]),
        )
        counts = draw_counts(
            kernels, kernels.pick([(segments,), (rows, segments), (rows, segments)]), 2, size
        )
        features = kernels.pick([(), (), (), (2,), (3,)])
        check_repeats(kernels, kernels.pick(WHOLE_BYTES[:17]), rows, counts, size, features)
        check_sums(kernels, kernels.pick(SUMMANDS), rows, counts, size, features)


@pytest.mark.parametrize("segments", [511, 512, 513, 1025])
def test_rows_around_the_number_of_counts_that_the_cpu_reads_at_once(kernels, segments):
    for shape in [(segments,), (7, segments)]:
        counts = kernels.rng.integers(0, 5, shape, np.int32)
        for size, features in [(segments, ()), (3 * segments, ()), (segments, (3,))]:
            check_sums(kernels, np.dtype(np.float32), 7, counts, size, features)
