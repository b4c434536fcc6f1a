"""The reduction, scan, softmax and index of segments, around the edges of chunks and pieces."""

import math

import numpy as np
import pytest
import segment_reference as reference
from samples import BOOL, COMPLEX, FLOATS, INTEGERS, assert_same, random_bits, small_integers
from segment_problems import draw_counts, draw_order, draw_problem, draw_starts
from segment_samples import assert_right, terms_for

from jax_baracuda._ops.segment_index import SegmentIndex
from jax_baracuda._ops.segment_reduce import SegmentReduce
from jax_baracuda._ops.segment_scan import Recurrence, SegmentScan
from jax_baracuda._ops.segment_softmax import SegmentSoftmax, SegmentSoftmaxGrad

WIDER_FLOATS = FLOATS[2:]
F32 = np.dtype(np.float32)


def dtypes_of(op):
    if op in ("sum", "mean"):
        return [BOOL, *INTEGERS, *(FLOATS if op == "sum" else WIDER_FLOATS), *COMPLEX]
    return WIDER_FLOATS if op == "logsumexp" else [BOOL, *INTEGERS, *WIDER_FLOATS]


def label(op, x, *others):
    return f"{op} of " + ", ".join(f"{each.dtype}{each.shape}" for each in (x, *others))


def poisoned(x, cuts):
    """`x` with NaN in all that belongs to no segment."""
    members = reference.Members(x.shape, *cuts)
    result = np.full_like(x, np.nan) if x.dtype in FLOATS else x.copy()
    result[members.row, members.place] = members.terms(x)
    return result


def check_reduce(kernels, op, dtype, rows, cuts, size, features, ordered=False):
    length = kernels.pick([size + 1, kernels.length(size + 1)]) if ordered else size
    order = draw_order(kernels, rows, size, length) if ordered else None
    x = terms_for(op, (rows, length, *features), dtype, size)
    if not ordered:
        x = poisoned(x, cuts)
    elif op == "prod" and dtype in FLOATS:  # A factor may come any number of times.
        x = np.sign(x)
    result = reference.result_dtype(op, dtype)
    fill = random_bits(kernels.pick([(), (rows,)]), result, 1)
    options = [order] * ordered
    if ordered and (op in ("mean", "argmin", "argmax") or kernels.chance(0.5)):
        options.append(reference.reduce(np.ones((rows, length), bool), "sum", *cuts, order=order))
    elif ordered:
        fill = np.array(reference.empty_result(op, result, length)).astype(result)
    reduce = SegmentReduce("native", len(features), len(cuts) == 2, op, ordered, len(options) == 2)
    (y,) = kernels.call(reduce, x, *cuts, *options, fill)
    expected = reference.reduce(x, op, *cuts, order=order, fill_value=fill)
    assert_right(op, y, expected, x, label(op, x, *cuts, *options))


def check_scan(kernels, op, dtype, rows, cuts, size, features):
    x, reverse = (
        poisoned(terms_for(op, (rows, size, *features), dtype, size), cuts),
        kernels.chance(0.5),
    )
    (y,) = kernels.call(SegmentScan("native", len(features), len(cuts) == 2, reverse, op), x, *cuts)
    expected = reference.scan(x, op, *cuts, reverse=reverse)
    assert_right(op, y, expected, x, f"{label(op, x, *cuts)}, {reverse=}")


def check_recurrence(kernels, dtype, rows, cuts, size, features):
    shape, reverse = (rows, size, *features), kernels.chance(0.5)
    b = poisoned(small_integers(shape, dtype, size), cuts)
    a = poisoned(terms_for("prod", shape, dtype, size), cuts)
    (h,) = kernels.call(Recurrence("native", len(features), len(cuts) == 2, reverse), b, a, *cuts)
    expected = reference.recurrence(b, a, *cuts, reverse=reverse)
    np.testing.assert_array_equal(h, expected, f"{label('recurrence', b, *cuts)}, {reverse=}")


def check_softmax(kernels, dtype, rows, cuts, size, features):
    x = poisoned(terms_for("softmax", (rows, size, *features), dtype, size), cuts)
    (y,) = kernels.call(SegmentSoftmax("native", len(features), len(cuts) == 2), x, *cuts)
    reference.assert_close(y, reference.softmax(x, *cuts), label("softmax", x, *cuts))


def check_softmax_gradient(kernels, dtype, rows, cuts, size, features):
    x = poisoned(terms_for("softmax", (rows, size, *features), dtype, size), cuts)
    g = poisoned(small_integers(x.shape, dtype, size), cuts)
    (y,) = kernels.call(SegmentSoftmaxGrad("native", len(features), len(cuts) == 2), g, x, *cuts)
    expected = reference.softmax(x, *cuts, cotangent=g)
    reference.assert_close(y, expected, label("softmax gradient", x, *cuts), scale=1)


def check_index(kernels, counts, size):
    results = kernels.call(SegmentIndex("native", size), counts)
    for result, expected in zip(results, reference.index(counts, size), strict=True):
        assert_same(result, expected, f"{counts.dtype}{counts.shape} to {size}")


def check_each(kernels, dtype, *problem):
    """One call of each kernel."""
    check_reduce(kernels, kernels.pick(reference.REDUCTIONS), dtype, *problem)
    check_scan(kernels, kernels.pick(reference.SCANS), dtype, *problem)
    kernels.pick([check_softmax, check_softmax_gradient])(kernels, dtype, *problem)


def draw(kernels, dtype):
    rows, counts, size, features = draw_problem(kernels, dtype, kernels.chance(0.6))
    cuts = [counts, draw_starts(kernels, counts, size)] if kernels.chance(0.4) else [counts]
    return dtype, rows, cuts, size, features


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("op", reference.REDUCTIONS)
def test_reductions_match_numpy(kernels, op, ordered):
    dtypes = dtypes_of(op)
    for dtype in dtypes * ((16 if ordered else 32) // len(dtypes) + 1):
        check_reduce(kernels, op, *draw(kernels, dtype), ordered)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("op", reference.REDUCTIONS)
def test_every_reducer_in_every_kernel(kernels, op, ordered):
    for dtype in dtypes_of(op):
        for features in [(), (37,), (208,)]:
            size = 40_000 // dtype.itemsize if not features else 2200 // dtype.itemsize
            counts = np.array([3, 0, size // 3, 1, 2, size // 2, 5], np.int32)
            check_reduce(kernels, op, dtype, 1, [counts], size, features, ordered)
    kernels.assert_reached("wide reductions")


@pytest.mark.parametrize("op", reference.SCANS)
def test_scans_match_numpy(kernels, op):
    others = {"sum": COMPLEX, "prod": []}.get(op, [BOOL])
    for dtype in [*INTEGERS, *WIDER_FLOATS, *others] * 3:
        check_scan(kernels, op, *draw(kernels, dtype))
    kernels.assert_reached("scans")


def test_recurrences_match_numpy(kernels):
    for dtype in WIDER_FLOATS[2:] * 15:
        check_recurrence(kernels, *draw(kernels, dtype))


@pytest.mark.parametrize("check", [check_softmax, check_softmax_gradient])
def test_softmaxes_match_numpy(kernels, check):
    for dtype in WIDER_FLOATS * 12:
        check(kernels, *draw(kernels, dtype))
    kernels.assert_reached("softmaxes")


def test_indices_match_numpy(kernels):
    for _ in range(60):
        rows, counts, size, _ = draw_problem(kernels, F32, has_features=False)
        check_index(kernels, np.broadcast_to(counts, (rows, counts.shape[-1])), size)
    kernels.assert_reached("indices")


@pytest.mark.parametrize("features", [(), (5,), (64,), (267,)])
def test_segments_across_very_many_pieces(kernels, features):
    """More than 256, which takes nodes of three levels in the relay."""
    long = 2_400_000 // min(math.prod(features), 64) // (4 if features == (267,) else 1)
    counts = np.array([3, long, 0, long // 10, 5])
    problem = 1, [counts], int(counts.sum()) + 9, features
    check_reduce(kernels, "argmax", F32, *problem)
    check_softmax(kernels, F32, *problem)
    x = small_integers((1, problem[2], *features), np.int32)
    for reverse in (False, True):
        (y,) = kernels.call(SegmentScan("native", len(features), False, reverse, "sum"), x, counts)
        parts = np.split(x[0], counts.cumsum())
        step = -1 if reverse else 1
        expected = [part[::step].cumsum(0, np.int32)[::step] for part in parts[:-1]]
        assert_same(y[0], np.concatenate([*expected, 0 * parts[-1]]))


@pytest.mark.parametrize(("size", "features"), [(4_200_001, ()), (1601, (4101,))])
def test_softmax_of_more_pieces_than_wait_for_each_other(kernels, size, features):
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    counts = np.int32([3, size - 40, 30])
    check_softmax(kernels, F32, 1, [counts], size, features)
    check_softmax_gradient(kernels, F32, 1, [counts], size, features)


@pytest.mark.parametrize(
    ("op", "features", "has_starts", "ordered"),
    [("sum", 128, False, True), ("argmax", 132, True, False), ("mean", 520, False, False)],
)
def test_large_row_of_short_segments_of_wide_slices(kernels, op, features, has_starts, ordered):
    """It has whole chunks of empty segments, and a segment of many pieces."""
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    size = 2**26 // features + 1
    counts = np.maximum(kernels.rng.integers(-120, 14, (1, size), np.int32), 0)
    counts[0, 100:900], counts[0, 1000] = 0, size // 4
    cuts = [counts, (counts + 1).cumsum(-1, np.int32) - counts][: 1 + has_starts]
    check_reduce(kernels, op, F32, 1, cuts, size, (features,), ordered)


def test_recurrence_keeps_its_order_across_many_pieces(kernels):
    for _ in range(2):
        check_recurrence(kernels, F32, 1, [np.array([7, 200_000, 3])], 200_020, ())


@pytest.mark.parametrize("has_starts", [False, True])
def test_row_of_more_chunks_than_a_block_has_threads(kernels, has_starts):
    counts = kernels.rng.integers(0, 3, (1, 600_001), np.int32)
    counts[0, 5] = 100_000
    cuts = [counts, (counts + 1).cumsum(-1, np.int32) - counts][: 1 + has_starts]
    check_each(kernels, F32, 1, cuts, 1_200_000, ())
    check_index(kernels, counts, 650_000)
    kernels.assert_reached("many chunks")


def test_row_of_more_chunks_than_a_block_scans_at_once(kernels):
    counts = np.zeros((1, 2**25), np.int32)
    counts[0, ::1001] = 3
    check_index(kernels, counts, 101_000)
    kernels.assert_reached("many chunks")


def test_very_many_rows_of_several_chunks(kernels):
    counts = kernels.rng.integers(0, 2, (1201, 4099), np.int8)
    counts[0, 7:70], counts[1, :3000], counts[2] = 127, 0, 5
    starts = counts.cumsum(-1, np.int16) + np.int16(3)
    for cuts in ([counts], [counts, starts]):
        check_reduce(kernels, "sum", np.dtype(np.int8), len(counts), cuts, 2500, ())
    check_index(kernels, counts, 2500)
    # On CUDA each block walks a row, and so needs no table of the chunks.
    assert "total_chunks" not in {name for name, _ in kernels.reached}


def test_many_rows_of_a_few_segments(kernels):
    for segments in list(range(1, 10)) * 3:
        rows = kernels.pick([2, 700, 3000])
        size = kernels.pick([1, segments, 2 * segments, 4 * segments + 3])
        shape = kernels.pick([(segments,), (rows, segments), (rows, segments)])
        counts = draw_counts(kernels, shape, 2, size)
        cuts = [counts, draw_starts(kernels, counts, size)] if kernels.chance(0.5) else [counts]
        problem = rows, cuts, size, kernels.pick([(), (), (2,), (3,), (20,), (48,)])
        check_each(kernels, kernels.pick(WIDER_FLOATS), *problem)
        check_reduce(kernels, kernels.pick(["argmin", "mean"]), F32, *problem, ordered=True)
        check_index(kernels, np.broadcast_to(counts, (rows, segments)), size)


@pytest.mark.parametrize("features", [(), (37,), (64,)])
@pytest.mark.parametrize("has_starts", [False, True])
def test_rows_without_segments_or_without_slots(kernels, features, has_starts):
    for counts, size in [(np.zeros((3, 0), np.int32), 2000), (np.ones((3, 5000), np.int32), 0)]:
        problem = 3, [counts] * (1 + has_starts), size, features
        check_each(kernels, F32, *problem)
        check_reduce(kernels, "argmax", F32, *problem, ordered=True)
        check_index(kernels, counts, size)


@pytest.mark.parametrize("features", [(), (3,), (64,), (267,)])
def test_bits_follow_neither_the_timing_nor_the_addresses(kernels, features):
    size = 400_000 // math.prod(features)
    counts = np.array([5, size // 2, 9, size // 3], np.int32)
    x = kernels.rng.normal(size=(1, size, *features)).astype(np.float32)
    for op in (
        SegmentScan("native", len(features), False, False, "sum"),
        SegmentSoftmax("native", len(features), False),
    ):
        first, *others = (kernels.call(op, x, counts)[0] for _ in range(6))
        for other in others:
            assert_same(other, first, op.name)
