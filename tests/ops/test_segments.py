"""The values of the operations on segments, against NumPy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import segment_reference as reference
from programs import Cases, if_native, run
from samples import (
    BOOL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMBERS,
    OTHER_FLOAT8,
    SUB_BYTE,
    assert_same,
    random_counts,
    small_integers,
)
from segment_reference import REDUCTIONS, SCANS
from segment_samples import assert_right, terms_for

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")

COUNTS = np.array([[3, 0, 1, 9, 2], [0, 0, 16, 1, 0]], np.int32)
STARTS = np.array([[1, 4, 6, 7, 17], [0, 2, 2, 19, 20]], np.int32)
ORDER = np.array([[5, 19, -1, 5, 20, *range(12), 0, 0, 7], [-3] * 16 + [4, 3, 2, 1]], np.int32)
FOLDED = [BOOL, *INTEGERS, *FLOATS[2:]]


def with_op(function, op):
    """The function for `op`, with `x`, `counts` and any options as positional arguments."""

    def call(x, counts, starts=None, order=None, **options):
        options |= {"order": order} if order is not None else {}
        return function(x, *[op] * (op != "softmax"), counts=counts, starts=starts, **options)

    return call


def run_all(function, op, implementation, target, problems, **options):
    """Runs `x, counts[, starts[, order]]` problems along axis 1, in one program."""
    call = partial(with_op(function, op), axis=1, implementation=implementation, **options)
    with jax.enable_x64(True):
        calls = if_native(implementation, *[target] * len(problems))
        return run(lambda problems: [call(*each) for each in problems], problems, calls=calls)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduction_of_every_dtype_matches_numpy(implementation, op):
    dtypes = {"sum": [*NUMBERS, *COMPLEX], "mean": [*FOLDED, *COMPLEX]}.get(op, FOLDED)
    problems = [(terms_for(op, (2, 20, 3), dtype), COUNTS) for dtype in dtypes]
    results = run_all(jb.segment_reduce, op, implementation, "segment_reduce", problems)
    for result, (x, counts) in zip(results, problems, strict=True):
        assert_right(op, result, reference.reduce(x, op, counts), x, str(x.dtype))


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("fill", [None, 7])
def test_reduction_with_starts_and_order_matches_numpy(implementation, op, fill):
    x = terms_for(op, (2, 20), np.float32, seed=3)
    call = partial(with_op(jb.segment_reduce, op), axis=1, fill_value=fill)
    for options in [(STARTS,), (None, ORDER), (STARTS[0], ORDER), (STARTS, ORDER[0])]:
        # With an order, another call may have to count the places that are inside the axis.
        counted = len(options) == 2 and (op in ("mean", "argmin", "argmax") or fill is not None)
        calls = if_native(implementation, *["segment_reduce"] * (1 + counted))
        result = run(partial(call, implementation=implementation), x, COUNTS, *options, calls=calls)
        assert_right(op, result, reference.reduce(x, op, COUNTS, *options, fill_value=fill), x)


@pytest.mark.parametrize("op", SCANS)
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_matches_numpy(implementation, op, reverse):
    dtypes = [*FOLDED, *COMPLEX] if op == "sum" else FOLDED
    dtypes = dtypes[::3] if reverse else dtypes
    problems = [(terms_for(op, (2, 20, 3), dtype), COUNTS) for dtype in dtypes]
    problems.append((terms_for(op, (2, 20), np.float32), COUNTS[0], STARTS))
    results = run_all(
        jb.segment_scan, op, implementation, "segment_scan", problems, reverse=reverse
    )
    for result, (x, *cuts) in zip(results, problems, strict=True):
        assert_right(op, result, reference.scan(x, op, *cuts, reverse=reverse), x, str(x.dtype))


def test_softmax_matches_numpy(implementation):
    problems = [(terms_for("softmax", (2, 20, 3), dtype), COUNTS) for dtype in FLOATS[2:]]
    problems.append((terms_for("softmax", (2, 20), np.float32), COUNTS, STARTS))
    results = run_all(jb.segment_softmax, "softmax", implementation, "segment_softmax", problems)
    for result, (x, *cuts) in zip(results, problems, strict=True):
        reference.assert_close(result, reference.softmax(x, *cuts), str(x.dtype))


def test_index_matches_numpy(implementation):
    with Cases(implementation, "segment_index") as cases:
        for dtype, size in zip(INTEGERS, [0, 1, 15, 17, 18, 40, 41, 300], strict=True):
            cases.add(
                reference.index(COUNTS, size), jb.segment_index, COUNTS.astype(dtype), size=size
            )
        counts = np.array([[2, -4, 2**31 - 1, 2**31 - 1, 3]], np.int32)
        expected = np.array([[[0, 0, 2, 2]], [[0, 1, 0, 1]]], np.int32)
        cases.add(tuple(expected), jb.segment_index, counts, size=4)


def test_size_of_an_index_defaults_to_the_largest_total(implementation):
    results = jb.segment_index([[1, 0], [2, 1]], implementation=implementation)
    assert_same(
        np.stack(results), np.array([[[0, 2, 2], [0, 0, 1]], [[0, 0, 0], [0, 1, 0]]], np.int32)
    )
    assert jb.segment_index([], implementation=implementation)[0].shape == (0,)


@pytest.mark.parametrize("dtype", [*FLOATS[:2], OTHER_FLOAT8[0], SUB_BYTE[0]], ids=str)
def test_dtype_without_a_kernel_takes_the_xla_form(dtype):
    x, counts = np.array([1, 2, -3, 2, 1]).astype(dtype), np.array([3, 0, 1], np.int32)

    def program(x, counts):
        return (
            [
                jb.segment_reduce(x, op, counts=counts, fill_value=3)
                for op in ("prod", "min", "argmax")
            ],
            [jb.segment_scan(x, op, counts=counts) for op in ("sum", "max")],
        )

    reduced, scanned = run(program, x, counts, calls=[])
    assert [each.dtype for each in (*reduced[:2], *scanned)] == [dtype] * 4
    assert np.array(reduced, np.float64).tolist() == [[-6, 3, 2], [-3, 3, 2], [1, 3, 3]]
    assert np.array(scanned, np.float64).tolist() == [[1, 3, 0, 2, 0], [1, 2, 2, 2, 0]]


def test_float8_has_a_softmax_and_complex_numbers_a_product():
    x = np.array([1, 1, 0, 5]).astype(FLOATS[0])
    assert_same(jb.segment_softmax(x, counts=[2, 1]), np.array([0.5, 0.5, 1, 0]).astype(x.dtype))
    assert_same(jb.segment_reduce(x, "max", counts=[0]), np.array([-448]).astype(x.dtype))
    z = np.array([1j, 2j, 3], np.complex64)
    assert jb.segment_reduce(z, "prod", counts=[2, 0]).tolist() == [-2, 1]
    assert jb.segment_scan(z, "prod", counts=[2]).tolist() == [1j, -2, 0]


@pytest.mark.codegen
def test_traced_counts_and_starts_are_made_safe(implementation):
    x = 2 ** np.arange(8, dtype=np.int32)
    reduce = with_op(jb.segment_reduce, "sum")
    with Cases(implementation, "segment_reduce") as cases:
        counts = np.array([2, -7, 3, 2**31 - 1, 2**31 - 1, 1], np.int32)
        cases.add(np.array([3, 0, 28, 224, 0, 0], np.int32), reduce, x, counts)
        # Clipped to the axis, stopped by the next, raised to the one before, stopped by the end.
        starts, counts = np.array([[-5, 2, 1, 6, 99], [9, 4, 3, 9, 1]], np.int32)
        cases.add(np.array([3, 0, 28, 192, 0], np.int32), reduce, x, counts, starts)
        wide = np.array([2**32 + 1, 3, -(2**32), 2**40], np.int64)
        cases.add(np.array([8], np.int32), reduce, x, np.array([4]), None, wide)


@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_any_axis_can_be_cut_and_unit_batch_axes_broadcast(implementation, axis):
    shape = (5, 1, 6, 4)
    front = axis % len(shape)
    x = small_integers(shape, np.float16)
    batch = tuple(3 if n == 1 else 1 for n in shape[:front])
    counts = random_counts((*batch, 2), most=shape[front] // 2)
    rows = np.broadcast_shapes(batch, shape[:front])
    flat = np.broadcast_to(x, rows + shape[front:]).reshape(-1, *shape[front:])
    flat_counts = np.broadcast_to(counts, (*rows, 2)).reshape(-1, 2)
    options = {"counts": counts, "axis": axis, "implementation": implementation}
    for result, expected in [
        (jb.segment_reduce(x, "max", **options), reference.reduce(flat, "max", flat_counts)),
        (jb.segment_reduce(x, "argmin", **options), reference.reduce(flat, "argmin", flat_counts)),
        (jb.segment_scan(x, **options), reference.scan(flat, "sum", flat_counts)),
    ]:
        assert_same(result, expected.reshape(rows + expected.shape[1:]))


@pytest.mark.parametrize(
    ("shape", "segments"), [((2, 0), 3), ((2, 4), 0), ((0, 4), 2), ((2, 4, 0), 2)]
)
def test_empty_arrays_and_no_segments(implementation, shape, segments):
    x, counts = np.ones(shape, np.float32), np.zeros((shape[0], segments), np.int32)
    options = {"counts": counts, "starts": counts, "axis": 1, "implementation": implementation}

    def program(x):
        order = np.zeros(0, np.int32)
        return [
            *(jb.segment_reduce(x, op, **options) for op in ("prod", "max", "mean", "logsumexp")),
            jb.segment_reduce(x, "min", order=order, **options),
            jb.segment_scan(x, "prod", **options),
            jb.segment_softmax(x, **options),
        ]

    results, pull_back = jax.jit(partial(jax.vjp, program))(x)
    for result, value in zip(results, [1, -np.inf, 0, -np.inf, np.inf], strict=False):
        assert_same(result, np.full((shape[0], segments, *shape[2:]), value, np.float32))
    for result in (*results[-2:], *jax.jit(pull_back)([jnp.ones_like(each) for each in results])):
        assert_same(result, np.zeros_like(x))


@pytest.mark.codegen
def test_zeros_and_nans_are_ordered_as_documented(implementation):
    x = np.array([0.0, -0.0, -0.0, 0.0, 1e-45, 0, -np.inf, np.nan, -np.nan, -np.inf], np.float32)
    counts = np.array([2, 2, 2, 3, 1], np.int32)
    with Cases(implementation, "segment_reduce", any_nan=True) as cases:
        for op, expected in [
            ("max", np.array([0.0, 0.0, 1e-45, np.nan, -np.inf], np.float32)),
            ("min", np.array([-0.0, -0.0, 0.0, np.nan, -np.inf], np.float32)),
            ("argmax", np.array([0, 2, 4, 7, 9], np.int32)),
            ("argmin", np.array([0, 2, 5, 7, 9], np.int32)),
        ]:
            cases.add(expected, with_op(jb.segment_reduce, op), x, counts)


@pytest.mark.codegen
def test_exponentials_neither_overflow_nor_hide_a_nan(implementation):
    big, inf, nan = np.finfo(np.float32).max, np.inf, np.nan
    x = np.array(
        [big, big, -big, big, -big, -big, inf, inf, 0, inf, inf, nan, -inf, -inf], np.float32
    )
    options = {"counts": [2] * 7, "implementation": implementation}
    expected = np.array([big, big, -big, inf, inf, nan, -inf], np.float32)
    assert_same(jb.segment_reduce(x, "logsumexp", **options), expected, any_nan=True)
    expected = np.array([0.5, 0.5, 0, 1, 0.5, 0.5, *[nan] * 6, 0, 0], np.float32)
    assert_same(jb.segment_softmax(x, **options), expected, any_nan=True)


@pytest.mark.codegen
def test_mean_of_integers_does_not_wrap_and_is_a_true_division(implementation):
    mean = with_op(jb.segment_reduce, "mean")
    with Cases(implementation, "segment_reduce") as cases:
        counts = np.array([300], np.int32)
        cases.add(np.array([-128], np.float32), mean, np.full(300, -128, np.int8), counts)
        cases.add(np.array([2**31], np.float32), mean, np.full(300, 2**31, np.uint32), counts)
        # The sum overflows float16, and the mean does not.
        cases.add(np.array([6e4], np.float16), mean, np.full(300, 6e4, np.float16), counts)
    counts = np.arange(1, 60)
    threes = np.full(counts.sum(), 3, np.float32)
    thirds = jb.segment_reduce(threes, "mean", counts=counts, implementation=implementation)
    assert_same(thirds, np.full(59, 3, np.float32))


def test_fill_value_takes_the_dtype_of_the_result(implementation):
    options = {"counts": [0, 2], "implementation": implementation}
    x = np.array([1, 2], np.uint8)
    assert_same(jb.segment_reduce(x, "argmax", fill_value=-1, **options), np.int32([-1, 1]))
    assert_same(jb.segment_reduce(x, "mean", fill_value=0.25, **options), np.float32([0.25, 1.5]))
    assert_same(jb.segment_reduce(x > 0, "sum", fill_value=9, **options), np.int32([9, 2]))
    z = jb.segment_reduce(np.complex64(x), "sum", fill_value=2 - 1j, **options)
    assert_same(z, np.complex64([2 - 1j, 3]))


@pytest.mark.parametrize("features", [(), (64,)])
@pytest.mark.codegen
def test_error_of_a_long_sum_does_not_grow_with_its_length(implementation, features):
    length = 2**21 if not features else 2**16
    x = np.full((length, *features), 0.1, np.float32)
    options = {"counts": [length], "implementation": implementation}
    expected = np.float64(x.flat[0]) * length
    # Adding them one after another is off by 2% and by 0.06%.
    np.testing.assert_allclose(jb.segment_reduce(x, "sum", **options), expected, rtol=5e-5)
    np.testing.assert_allclose(jb.segment_scan(x, **options)[-1], expected, rtol=5e-5)
