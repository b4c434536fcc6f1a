"""Laws that hold for any input. Sizes crowd around the powers of two, where the kernels change."""

import functools
import math

import exact_cast
import hypothesis
import jax
import numpy as np
import pytest
import reference
import segment_reference
import selection_reference
from hypothesis import strategies as st
from programs import GROUPED_SUM, NATIVE, assert_trees_same, native_calls, pull_back, run
from samples import (
    INTEGERS,
    NUMBERS,
    assert_same,
    random_bits,
    random_counts,
    random_keys,
    random_mask,
    random_runs,
)

import jax_baracuda as jb


@pytest.fixture(autouse=True)
def with_64_bit_types(device):
    with jax.enable_x64(True):
        yield


def for_any(examples):
    settings = hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        # Each example is compiled, so shrinking would take minutes.
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: settings(hypothesis.given(data=st.data())(test))


LENGTHS = st.builds(lambda n, off: max(2**n + off, 1), st.integers(0, 17), st.integers(-1, 1))


@st.composite
def shapes(draw, max_rank, max_size=2**18):
    shape = []
    for length in draw(st.lists(LENGTHS, min_size=1, max_size=max_rank)):
        shape.append(length if length * math.prod(shape) <= max_size else length % 3 + 1)
    return tuple(draw(st.permutations(shape)))


def dot(a, b):
    """The inner product modulo 2^32, in which integer sums are exact."""
    return (np.asarray(a).astype(np.uint32) * np.asarray(b).astype(np.uint32)).sum(dtype=np.uint32)


@for_any(15)
def test_flip_agrees_with_numpy_and_undoes_itself(data):
    x = random_bits(data.draw(shapes(5)), data.draw(st.sampled_from(NUMBERS)))
    axes = data.draw(st.lists(st.integers(0, x.ndim - 1), unique=True, min_size=1))
    inplace = data.draw(st.booleans())

    def program(x):
        once = jb.flip(x, axes, **NATIVE)
        return (
            once,
            jb.flip(x, axes, implementation="xla"),
            jb.flip(once, axes, inplace=inplace, **NATIVE),
        )

    assert_trees_same(run(program, x, calls=["flip"] * 2), [np.flip(x, axes)] * 2 + [x])


@for_any(15)
def test_sum_of_copies_is_the_adjoint_of_repeat(data):
    lengths = data.draw(shapes(6))
    lengths += (3,) * (len(lengths) % 2)
    x, repeats = random_bits(lengths[::2], np.int32), lengths[1::2]
    y = random_bits(np.tile(x, repeats).shape, np.int32, seed=1)

    def program(x, y):
        return jb.repeat(x, repeats, **NATIVE), pull_back(jb.repeat)(x, y, repeats, **NATIVE)

    forward, backward = run(program, x, y, calls=["repeat", "repeat_grad"])
    assert_same(forward, np.tile(x, repeats))
    assert dot(forward, y) == dot(x, backward)


@for_any(10)
def test_cast_agrees_with_the_oracle_in_both_forms(data):
    source, dtype = data.draw(st.tuples(*[st.sampled_from(NUMBERS)] * 2))
    x, saturate = random_bits(data.draw(shapes(2)), source), data.draw(st.booleans())

    def program(x):
        return [jb.cast(x, dtype, saturate=saturate, implementation=i) for i in ("native", "xla")]

    expected = exact_cast.cast(x, dtype, saturate)
    assert_trees_same(run(program, x, calls=["cast"]), [expected] * 2, any_nan=True)


@for_any(20)
def test_encoder_agrees_with_numpy(data):
    shape, dtype = data.draw(shapes(3)), data.draw(st.sampled_from(NUMBERS))
    x = random_runs(shape, dtype, data.draw(LENGTHS))
    where = random_mask(shape, data.draw(st.sampled_from([1, 0.999, 0.5, 0.001])))
    size, equal_nan = data.draw(st.integers(0, 2 * shape[-1])), data.draw(st.booleans())

    def program(x, where):
        options = {"equal_nan": equal_nan, "return_index": True, "return_inverse": True}
        return jb.unique_consecutive(x, size=size, where=where, **options)

    expected = reference.encode(x, size, where, equal_nan=equal_nan)
    assert_trees_same(run(program, x, where, calls=["unique_consecutive"]), expected)


@for_any(10)
def test_decoding_an_encoding_is_the_identity(data):
    shape = data.draw(shapes(3))
    x = random_runs(shape, data.draw(st.sampled_from(INTEGERS)), data.draw(LENGTHS))

    def program(x):
        values, counts, _ = jb.unique_consecutive(x)
        return jb.repeat_interleave(values, counts, -1, size=shape[-1])

    assert_same(run(program, x, calls=["unique_consecutive", "repeat_interleave"]), x)


@for_any(20)
def test_segmented_sum_is_the_adjoint_of_decoding(data):
    x = random_bits(data.draw(shapes(3, max_size=2**16)), np.int32)
    axis = data.draw(st.integers(0, x.ndim - 1))
    most = min(data.draw(LENGTHS), 2**18 // x.size + 1)
    counts = random_counts(x.shape[: axis + 1], most, np.int64)
    size = data.draw(st.integers(1, most * x.shape[axis]))
    expected = reference.repeat_interleave(x, counts, axis, size)
    y = random_bits(expected.shape, np.int32, seed=1)
    decode = functools.partial(jb.repeat_interleave, axis=axis, size=size)

    def program(x, y, counts):
        return decode(x, counts), pull_back(decode)(x, y, counts)

    calls = ["repeat_interleave", "repeat_interleave_grad"]
    forward, backward = run(program, x, y, counts, calls=calls)
    assert_same(forward, expected)
    assert dot(forward, y) == dot(x, backward)


@for_any(5)
def test_vmap_equals_a_loop(data):
    rows, length = data.draw(st.integers(2, 5)), data.draw(LENGTHS)
    x = random_runs((rows, length), data.draw(st.sampled_from(NUMBERS)), 2)

    def chain(row):
        values, counts, _ = jb.unique_consecutive(jb.tile(jb.flip(row, **NATIVE), 2, **NATIVE))
        return jb.cast(jb.repeat_interleave(values, counts + 1, size=length), np.int16, **NATIVE)

    calls = ["flip", "repeat", "unique_consecutive", "repeat_interleave", "cast"]
    one_row = jax.jit(chain)
    assert_same(run(jax.vmap(chain), x, calls=calls), np.stack([one_row(row) for row in x]))


def draw_segments(data):
    """Integers `[rows, length, features]`, and counts that may stop short or run past the axis."""
    length, features = data.draw(LENGTHS), data.draw(st.sampled_from([1, 1, 3, 32, 45]))
    rows = max(data.draw(st.integers(1, 2**16)) // (length * features), 1)
    segments = min(data.draw(LENGTHS), 2 * length)
    counts = random_counts((rows, segments), 2 * length // segments)
    return random_bits((rows, length, features), np.int32), counts


@for_any(8)
def test_scan_ends_with_the_reduction_and_the_index_finds_that_end(data):
    (x, counts), op = draw_segments(data), data.draw(st.sampled_from(segment_reference.SCANS))

    def program(x, counts):
        cut = {"counts": counts, "axis": 1}
        scans = [jb.segment_scan(x, op, reverse=reverse, **cut) for reverse in (False, True)]
        return jb.segment_reduce(x, op, **cut), scans, jb.segment_index(counts, size=x.shape[1])

    calls = ["segment_reduce", "segment_scan", "segment_scan", "segment_index"]
    reduced, (forward, backward), (ids, positions) = jax.device_get(
        run(program, x, counts, calls=calls)
    )
    assert_same(reduced, segment_reference.reduce(x, op, counts))
    inside = ids < counts.shape[1]
    for scanned, is_end in [(forward, np.diff(ids, append=-1) != 0), (backward, positions == 0)]:
        row, slot = np.nonzero(inside & is_end)
        assert_same(scanned[row, slot], reduced[row, ids[row, slot]])
        assert not scanned[~inside].any()


@for_any(8)
def test_order_equals_a_gather_and_starts_equal_segments_for_the_gaps(data):
    x, counts = draw_segments(data)
    op = data.draw(st.sampled_from(["sum", "min", "argmax"]))
    order = random_counts(x.shape[1], x.shape[1] - 1, seed=1)
    starts = counts.cumsum(-1, np.int32) - counts

    def program(x, counts, starts, order):
        placed = {"counts": counts[:, ::2], "starts": starts[:, ::2], "order": order}
        return jb.segment_reduce(x, op, axis=1, **placed), jb.segment_reduce(
            x[:, order], op, axis=1, counts=counts
        )

    result, plain = jax.device_get(jax.jit(program)(x, counts, starts, order))
    assert_same(
        result, (np.append(order, np.int32(len(order)))[plain] if op == "argmax" else plain)[:, ::2]
    )


@for_any(8)
def test_softmax_sums_to_one_and_is_the_gradient_of_logsumexp(data):
    x, counts = draw_segments(data)
    x = (x / 2**28).astype(np.float32)

    def program(x, counts):
        cut = {"counts": counts, "axis": 1}
        y = jb.segment_softmax(x, **cut)
        totals = jb.segment_reduce(x, "logsumexp", fill_value=0, **cut)
        gradient = jax.grad(lambda x: jb.segment_reduce(x, "logsumexp", fill_value=0, **cut).sum())(
            x
        )
        spread = jb.repeat_interleave(totals, size=x.shape[1], fill_value=np.inf, **cut)
        return y, gradient, spread, jb.segment_reduce(y, "sum", fill_value=1, **cut)

    y, gradient, spread, sums = jax.device_get(jax.jit(program)(x, counts))
    np.testing.assert_allclose(sums, 1, rtol=1e-5)
    for each in (y, gradient):
        np.testing.assert_allclose(each, np.exp(np.float64(x) - spread), rtol=1e-5)


@for_any(12)
def test_compress_gathers_at_the_true_indices_and_its_gradient_is_its_adjoint(data):
    x = random_bits(data.draw(shapes(3)), data.draw(st.sampled_from(INTEGERS)))
    axis = data.draw(st.integers(0, x.ndim - 1))
    where = random_mask(x.shape[: axis + 1], data.draw(st.sampled_from([1, 0.999, 0.5, 0.001])))
    size = data.draw(st.integers(1, 2 * x.shape[axis]))
    expected = selection_reference.compress(x, where, axis, size)
    y = random_bits(expected[0].shape, x.dtype, seed=1)

    def program(x, y, where):
        select = functools.partial(jb.compress, where=where, axis=axis, size=size)
        return select(x), jb.true_indices(where, size=size), pull_back(lambda x: select(x)[0])(x, y)

    calls = ["compress", "compress_grad", "true_indices"]
    forward, indices, backward = run(program, x, y, where, calls=calls)
    assert_trees_same([forward, indices], [expected, selection_reference.true_indices(where, size)])
    assert dot(forward[0], y) == dot(x, backward)


@for_any(12)
def test_group_by_is_a_stable_sort_with_its_histogram(data):
    shape = data.draw(shapes(2, max_size=2**17))
    num_groups = min(data.draw(LENGTHS), 2**20 // math.prod(shape[:-1]))
    keys = random_keys(shape, num_groups).astype(data.draw(st.sampled_from(INTEGERS)))
    group = functools.partial(jb.group_by, num_groups=num_groups, return_inverse=True)
    expected = selection_reference.group_by(keys, num_groups)
    assert_trees_same(run(group, keys, calls=["group_by"]), expected)


@for_any(6)
def test_segment_sum_agrees_with_jax_ops_on_integers_and_has_its_adjoint(data):
    x, num_segments = random_bits(data.draw(shapes(2, 2**16)), np.int32), data.draw(LENGTHS)
    num_segments = min(num_segments, 2**18 // x[0].size)
    ids, y = random_keys(len(x), num_segments), random_bits((num_segments, *x.shape[1:]), np.int32)

    def program(x, y, ids):
        sums = [module.segment_sum(x, ids, num_segments) for module in (jb, jax.ops)]
        return *sums, pull_back(jb.segment_sum)(x, y, ids, num_segments)

    compiled = jax.jit(program).lower(x, y, ids).compile()
    assert tuple(native_calls(compiled)) in (GROUPED_SUM, ("segment_sum",))
    ours, theirs, backward = compiled(x, y, ids)
    assert_same(ours, theirs)
    assert dot(ours, y) == dot(x, backward)


@for_any(16)
def test_keys_of_any_number_of_parts_agree_with_numpy(data):
    shape, dtype = data.draw(shapes(2, 2**16)), data.draw(st.sampled_from(NUMBERS))
    parts = data.draw(st.just(1) | st.integers(2, 16 // dtype.itemsize))
    x = data.draw(st.sampled_from([random_bits, random_runs]))((*shape, parts), dtype)
    where = random_mask(shape, data.draw(st.sampled_from([1, 0.5, 0.001])))
    size, equal_nan = data.draw(st.integers(0, 2 * shape[-1])), data.draw(st.booleans())
    options = {"axis": -2, "size": size, "equal_nan": equal_nan}

    def program(x, where):
        places = {"return_index": True, "return_inverse": True}
        return [f(x, where=where, **options, **places) for f in (jb.unique, jb.unique_consecutive)]

    calls = [name + "_parts" * (parts > 1) for name in ("unique", "unique_consecutive")]
    expected = [f(x, where=where, **options) for f in (reference.unique, reference.encode)]
    assert_trees_same(run(program, x, where, calls=calls), expected)
