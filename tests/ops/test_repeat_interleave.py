import itertools
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from programs import Cases, assert_trees_same, if_native, pull_back, run
from samples import (
    INTEGERS,
    SUMMANDS,
    WHOLE_BYTES,
    assert_same,
    random_bits,
    random_counts,
    small_integers,
)

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")


def skewed_counts(runs, longest):
    counts = random_counts(runs, most=1)
    counts[runs // 3] = longest
    return counts


# The shape of x, the counts, the axis and the size.
MANY_TILES = [
    ((200_003,), random_counts(200_003), 0, 310_001),
    ((5001,), skewed_counts(5001, 400_000), 0, 400_999),
    ((3, 501, 129), random_counts((3, 501), most=5), 1, 1300),
    ((70_001, 3), random_counts((70_001, 3)), 1, 5),
    ((2, 3, 70_001), random_counts(3, seed=1), 1, 7),
]


def add(cases, x, counts, axis, size, fill_value=0):
    expected = reference.repeat_interleave(x, counts, axis, size, fill_value)
    cases.add(expected, jb.repeat_interleave, x, counts, axis, size=size, fill_value=fill_value)


def add_gradient(cases, shape, counts, axis, size, dtype):
    cotangent = small_integers((*shape[:axis], size, *shape[axis + 1 :]), dtype)
    expected = reference.sum_segments(cotangent, counts, axis)
    backward = pull_back(jb.repeat_interleave)
    cases.add(expected, backward, np.zeros(shape, dtype), cotangent, counts, axis, size=size)


@pytest.fixture
def cases(implementation):
    return Cases(implementation, "repeat_interleave")


@pytest.mark.codegen
def test_every_dtype_keeps_its_bits(implementation):
    """XLA's code for the CPU may change the payload of a bfloat16 NaN that it selects."""
    with Cases(implementation, "repeat_interleave", any_nan=implementation == "xla") as cases:
        for dtype in WHOLE_BYTES:
            add(cases, random_bits((67, 3), dtype), random_counts(67), 0, 120, fill_value=1)


def test_any_axis_with_shared_batched_or_broadcast_counts(cases):
    x = random_bits((2, 3, 5), np.int16)
    shapes = [(0, (2,)), (1, (3,)), (-2, (2, 3)), (2, (2, 3, 5)), (2, (2, 1, 5)), (1, (2, 1))]
    with cases:
        for axis, shape in [*shapes, (-1, (1, 1, 5)), (-1, (1,)), (1, ())]:
            add(cases, x, random_counts(shape), axis, 7, fill_value=-1)
        add(cases, random_bits((2, 1, 2, 1, 3) * 2, np.int8), random_counts((2, 1, 2, 1, 3)), 4, 5)


def test_no_axis_flattens_as_jnp_repeat_does(cases):
    x, counts = random_bits((2, 3), np.int32), random_counts(6)
    with cases:
        cases.add(np.repeat(x, counts), jb.repeat_interleave, x, counts, size=int(counts.sum()))
        cases.add(np.full(3, 9, "i4"), jb.repeat_interleave, np.array(9, "i4"), np.array(3), size=3)


def test_counts_of_any_integer_dtype_and_value_never_wrap(cases):
    x = np.arange(1, 7, dtype=np.int32)
    with cases:
        for dtype in INTEGERS:
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
            add(cases, x, np.array([2, least, most // 2 + 1, most, most, 3], dtype), 0, 700)
        add(cases, x, np.array([1, 2**32 + 1, 2, 2, 2, 2]), 0, 9)
        add(cases, x, np.array([1, 1 - 2**32, 2, -1, 2, 2]), 0, 9)


def test_empty_inputs_and_results(cases):
    with cases:
        for shape, size in [((2, 0, 3), 4), ((2, 3, 0), 4), ((0, 3, 2), 4), ((2, 3, 2), 0)]:
            add(cases, np.ones(shape, np.float32), random_counts(shape[:2]), 1, size, fill_value=5)
        add(cases, np.ones(3, np.int8), np.zeros(3, np.int32), 0, 100_001, fill_value=5)


def test_rows_of_many_tiles(cases):
    with cases:
        for dtype, (shape, *arguments) in zip("Bfeih", MANY_TILES, strict=True):
            add(cases, random_bits(shape, dtype), *arguments, fill_value=9)


def test_size_defaults_to_the_largest_total_of_concrete_counts(implementation):
    x, counts = random_bits((2, 3), np.int32), np.array([[1, 0, 2], [2, 2, 1]])
    for given in (counts, counts.tolist(), jnp.array(counts)):
        result = jb.repeat_interleave(x, given, 1, implementation=implementation)
        assert_same(result, reference.repeat_interleave(x, counts, 1, 5))
    result = jb.repeat_interleave(x, [[1], [2]], 1, implementation=implementation)
    assert_same(result, reference.repeat_interleave(x, [[1], [2]], 1, 6))


def test_counts_that_were_read_once_serve_other_shapes_and_sizes():
    x, uneven, even = random_bits((3, 3), np.int32), jnp.array([2, 0, 1]), jnp.array([2])
    for counts, rows, size in itertools.product((uneven, even), (3, 1), (4, None, 6)):
        total = np.broadcast_to(counts, 3).sum()
        expected = reference.repeat_interleave(x[:rows], np.asarray(counts), 1, size or total)
        assert_same(jb.repeat_interleave(x[:rows], counts, 1, size=size), expected)
    assert_same(jb.repeat_interleave(x, even), x.repeat(2))
    with pytest.raises(ValueError, match="`counts` has shape"):
        jb.repeat_interleave(x, uneven)


def test_counts_are_not_kept_alive_or_mistaken_for_later_ones():
    x, host = np.arange(3, dtype=np.int32), np.zeros(3, np.int32)
    for last in (1, 2, 3, 1):
        host[:] = 1, 1, last
        assert_same(jb.repeat_interleave(x, host), x.repeat(host))
        counts = jnp.array(host.tolist())
        assert_same(jb.repeat_interleave(x, counts), x.repeat(host))
        watcher, address = weakref.ref(counts), id(counts)
        assert address in jb._arguments.extents.known
        del counts
        assert watcher() is None
        assert address not in jb._arguments.extents.known


@pytest.mark.parametrize("size", [None, 6])
@pytest.mark.parametrize("first", [(2, 2, 2), (1, 0, 1)])
def test_counts_that_share_memory_with_numpy_are_read_again(first, size):
    memory = np.zeros(19, np.int32)
    host = memory[-memory.ctypes.data % 64 // 4 :][:3]  # JAX copies what is less aligned.
    x, counts = jax.device_put((np.arange(3, dtype=np.int32), host), jax.devices("cpu")[0])
    assert counts.unsafe_buffer_pointer() == host.ctypes.data
    for host[:] in (first, (1, 2, 3)):
        expected = reference.repeat_interleave(np.asarray(x), host, 0, size or host.sum())
        assert_same(jb.repeat_interleave(x, counts, size=size), expected)


def test_deleted_counts_are_refused_though_they_were_read():
    x, counts = np.arange(3, dtype=np.int32), jnp.array([2, 2, 2])
    assert_same(jb.repeat_interleave(x, counts), x.repeat(2))
    counts.delete()
    with pytest.raises(TypeError, match=r"`counts` is .* deleted"):
        jb.repeat_interleave(x, counts)


def test_constant_count_takes_the_repeat_kernel(implementation):
    x = random_bits((2, 3, 5), np.float16)
    with Cases(implementation, "repeat") as cases:
        for counts, axis in [(3, None), (2, 0), ([4], 1), ([2, 2, 2], -2), (3, 2), (0, 1)]:
            cases.add(np.repeat(x, counts, axis), jb.repeat_interleave, x, counts, axis)


def test_constant_count_is_still_cut_and_padded(cases):
    with cases:
        for size in (5, 8):
            add(cases, random_bits(3, np.int32), 2, 0, size, fill_value=-1)


def test_list_may_hold_traced_counts(cases):
    x, counts = np.array([5, 6], np.int32), [np.array(2, np.int32), 1]
    with cases:
        cases.add(np.array([5, 5, 6, 0], np.int32), jb.repeat_interleave, x, counts, size=4)


def test_gradient_in_every_dtype(implementation):
    with Cases(implementation, "repeat_interleave_grad") as cases:
        for dtype in SUMMANDS:
            add_gradient(cases, (9, 3), random_counts(9, most=30), 0, 150, dtype)


@pytest.mark.codegen
def test_gradient_of_long_runs_is_rounded_once(implementation):
    dtypes = (np.float32, jnp.bfloat16, np.float16, np.float32, jnp.bfloat16)
    with Cases(implementation, "repeat_interleave_grad") as cases:
        for dtype, arguments in zip(dtypes, MANY_TILES, strict=True):
            add_gradient(cases, *arguments, dtype)


def test_gradient_ignores_padding_and_negative_counts_and_stops_at_the_cut(implementation):
    x, backward = np.zeros(4, np.float32), pull_back(jb.repeat_interleave)
    cotangent = np.array([1, 2, 4, np.nan, np.inf], np.float32)
    with Cases(implementation, "repeat_interleave_grad") as cases:
        counts = np.array([2, -5, 0, 1], np.int32)
        cases.add(np.array([3, 0, 0, 4], np.float32), backward, x, cotangent, counts, size=5)
        counts = np.array([1, 2**31 - 1, 2**31 - 1, 3], np.int32)
        cases.add(np.array([1, 6, 0, 0], np.float32), backward, x, cotangent[:3], counts, size=3)


def test_sum_that_the_xla_form_uses_on_gpus_is_right_everywhere():
    @jax.jit
    def sum_by_doubling(terms, counts):
        return jb._ops.folds.fold_by_scan(
            "add", 0, terms, jb._ops.layout.Layout(len(terms), counts)
        )

    for counts, size in [([0, 3, -1, 60, 1, 0], 64), ([0, 3, -1, 60, 1, 0], 70), ([70, 2], 65)]:
        terms, counts = small_integers((size, 2), np.float32), np.array(counts, np.int32)
        assert_same(sum_by_doubling(terms, counts), reference.sum_segments(terms, counts, 0))


def test_gradient_of_an_empty_input_or_result(implementation):
    with Cases(implementation, None) as cases:
        for shape, size in [((2, 0), 4), ((2, 3), 0), ((0, 3), 4)]:
            add_gradient(cases, shape, random_counts(shape), 1, size, np.float32)


@pytest.mark.parametrize("counts", [[1, 2], [[1, 2], [0, 3]]], ids=["shared", "batched"])
def test_gradient_of_the_padding_goes_to_fill_value(implementation, counts):
    def loss(fill, x):
        options = {"size": 503, "fill_value": fill, "implementation": implementation}
        return jb.repeat_interleave(x, counts, 1, **options).sum()

    x = np.ones((2, 2, 3), jnp.bfloat16)
    calls = if_native(implementation, "repeat_interleave_grad")
    fill_bar, x_bar = run(jax.grad(loss, (0, 1)), np.float32(1), x, calls=calls)
    assert fill_bar == jnp.bfloat16(2 * 500 * 3).item()
    assert_same(x_bar, np.broadcast_to(np.array(counts, x.dtype)[..., None], x.shape))


def test_rows_of_counts_may_share_one_row_of_x(implementation):
    x, counts = np.arange(3, dtype=np.int32)[None], np.int32([[2, 0, 1], [1, 1, 1]])
    wide, many = small_integers((2, 1, 3, 2), np.float32), random_counts((1, 4, 3))
    with Cases(implementation, "repeat_interleave") as cases:
        cases.add(
            np.int32([[0, 0, 2, 0], [0, 1, 2, 0]]), jb.repeat_interleave, x, counts, -1, size=4
        )
        cases.add(np.tile(x.repeat(2, 1), (2, 1)), jb.repeat_interleave, x, [[2] * 3] * 2, 1)
        expected = reference.repeat_interleave(wide.repeat(4, 1), many.repeat(2, 0), 2, 7, 5)
        cases.add(expected, jb.repeat_interleave, wide, many, 2, size=7, fill_value=5)


@pytest.mark.codegen
def test_gradient_of_a_shared_row_is_rounded_once(implementation):
    """Each row's sum, 257, would round to 256. The three add up to 771, which rounds to 772."""

    def total(x, fill):
        counts = np.full((3, 1), 257, np.int32)
        options = {"size": 258, "fill_value": fill, "implementation": implementation}
        return jb.repeat_interleave(x, counts, 1, **options).astype(np.float32).sum()

    x, fill = np.ones((1, 1), jnp.bfloat16), jnp.bfloat16(0)
    assert_trees_same(jax.jit(jax.grad(total, (0, 1)))(x, fill), [772 * x, jnp.bfloat16(3)])
    assert jax.jvp(total, (x, fill), (x, fill))[1] == 771
