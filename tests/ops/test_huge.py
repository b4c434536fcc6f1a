"""Arrays past 2^31 and 2^32 elements. Run with `-m huge`, in one process.

The data is made on the device, and a window at each end of each result is compared on the host.
"""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import segment_reference
import selection_reference
from jax import lax
from programs import assert_trees_same, native_calls, pull_back, run
from samples import assert_same

import jax_baracuda as jb

pytestmark = pytest.mark.huge

GB = 10**9
# Odd, so that rows start off alignment.
COLUMNS = 2**20 + 7


@pytest.fixture(params=[2**11 + 3, 2**12 + 3], ids=["2^31", "2^32"])
def rows(request):
    return request.param


@pytest.fixture
def need(device):
    """Skips the test unless the device has this many bytes to spare."""

    def skip_if_short(size):
        if device.platform == "cpu":
            free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 2 // 3
        else:
            free = device.memory_stats()["bytes_limit"]
        if free < size:
            pytest.skip(f"needs {size / GB:.0f} GB of memory")

    return skip_if_short


def pattern(row, column, run=1):
    """Values from 0 to 100. The periods are prime, so a wrapped offset finds another value."""
    return (row * 7 + column // run + column // 1021 // run) % 101


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def on_device(shape, dtype, run=1):
    row, column = (lax.broadcasted_iota(np.int32, shape, axis) for axis in (0, 1))
    return pattern(row, column, run).astype(dtype)


def on_host(rows, dtype, run=1, columns=COLUMNS):
    return pattern(np.array(rows)[:, None], np.arange(columns), run).astype(dtype)


def ends(rows):
    return [0, 1, rows - 2, rows - 1]


@jax.jit
def rows_at_ends(x):
    return jnp.concatenate([x[:2], x[-2:]])


def run_to_ends(function, *args, target):
    return jax.tree.map(rows_at_ends, run(function, *args, calls=[target]))


def test_inplace_flip_of_50_gb(need):
    """Comes first, because the GPU's allocator never joins memory that it took in pieces."""
    need(52 * GB)
    rows = 50 * GB // (4 * COLUMNS) + 1
    x = on_device((rows, COLUMNS), np.float32)
    compiled = jax.jit(lambda x: jb.flip(x, inplace=True), donate_argnums=0).lower(x).compile()
    assert native_calls(compiled) == ["flip"]
    assert compiled.memory_analysis().temp_size_in_bytes < 2**20
    flipped = compiled(x)
    assert_same(rows_at_ends(flipped), np.flip(on_host(ends(rows), np.float32)))
    middle = range(rows // 2 - 1, rows - rows // 2 + 1)
    window = jax.jit(lambda x: x[middle.start : middle.stop])(flipped)
    assert_same(window, np.flip(on_host(middle, np.float32)))


def test_flip(need, rows):
    need(2 * rows * COLUMNS)
    x, host = on_device((rows, COLUMNS), np.uint8), on_host(ends(rows), np.uint8)
    for axis in (0, 1, None):
        result = run_to_ends(functools.partial(jb.flip, axis=axis), x, target="flip")
        assert_same(result, np.flip(host, axis))


def test_repeat_to_a_huge_result(need, rows):
    need(rows * COLUMNS)
    x, count = on_host(range(3), np.uint8), rows // 3 + 1
    result = run_to_ends(lambda x: jb.repeat(x, (count, 1)), x, target="repeat")
    assert_same(result, x[[0, 1, 1, 2]])


def test_repeat_of_a_huge_operand(need, rows):
    need(3 * rows * COLUMNS)
    x = on_device((rows, COLUMNS), np.uint8)
    result = run_to_ends(lambda x: jb.repeat(x, (2,)), x, target="repeat")
    assert_same(result, np.tile(on_host(ends(rows), np.uint8), 2))


def test_repeat_gradient(need, rows):
    need(3.1 * rows * COLUMNS)
    columns = COLUMNS + 1
    cotangent = on_device((rows, columns), np.float16)

    def backward(shape, repeats):
        return functools.partial(
            pull_back(jb.repeat), jax.ShapeDtypeStruct(shape, np.float16), repeats=repeats
        )

    result = run_to_ends(backward((rows, columns // 2), (2,)), cotangent, target="repeat_grad")
    host = on_host(ends(rows), np.float16, columns=columns)
    assert_same(result, reference.sum_copies(host, (4, columns // 2)))

    # The sum over all rows depends on a column's first value alone.
    del cotangent
    cotangent = on_device((rows, columns), np.uint8)
    transposed = jax.linear_transpose(lambda x: jb.repeat(x, (rows, 1)), np.zeros(columns, "u1"))
    sums = pattern(np.arange(rows)[:, None], np.arange(101)).sum(0).astype(np.uint8)
    (result,) = run(transposed, cotangent, calls=["repeat_grad"])
    assert_same(result, sums[pattern(0, np.arange(columns))])


def test_cast(need, rows):
    need(3 * rows * COLUMNS)
    x = on_device((rows, COLUMNS), np.uint8)
    result = run_to_ends(lambda x: jb.cast(x, jnp.bfloat16), x, target="cast")
    assert_same(result, on_host(ends(rows), jnp.bfloat16))


def test_unique_consecutive(need, rows):
    need(2.2 * rows * COLUMNS)
    x, host = on_device((rows, COLUMNS), np.uint8, 300), on_host(ends(rows), np.uint8, 300)

    def encode(x):
        return jb.unique_consecutive(x, size=4000, where=x != 5, return_index=True)

    result = run_to_ends(encode, x, target="unique_consecutive")
    assert_trees_same(result, reference.encode(host, 4000, host != 5)[:4])


def test_unique_consecutive_with_huge_results(need, rows):
    need(10.2 * rows * COLUMNS)
    x, host = on_device((rows, COLUMNS), np.uint8, 3), on_host(ends(rows), np.uint8, 3)
    encode = functools.partial(jb.unique_consecutive, return_inverse=True)
    result = run_to_ends(encode, x, target="unique_consecutive")
    expected = reference.encode(host)
    assert_trees_same(result, [*expected[:3], expected.inverse])


def test_longest_row_is_one_run(need):
    length = 2**31 - 1
    need(2.1 * length)

    def round_trip(x):
        values, counts, num_runs = jb.unique_consecutive(x, size=2)
        decoded = jb.repeat_interleave(values, counts, size=length)
        return counts, num_runs, decoded[-3:]

    x = jnp.full(length, 7, np.uint8)
    result = run(round_trip, x, calls=["unique_consecutive", "repeat_interleave"])
    assert [each.tolist() for each in result] == [[length, 0], 1, [7, 7, 7]]


def test_unique_consecutive_gradient(need, rows):
    need(5 * rows * COLUMNS)
    x = on_device((rows, COLUMNS), np.float16, 300)

    def gradient(x):
        values, backward = jax.vjp(lambda x: jb.unique_consecutive(x, size=4000).values, x)
        return backward(values)[0]

    host = on_host(ends(rows), np.float16, 300)
    starts = np.diff(host, prepend=np.float16(-1)) != 0
    assert_same(run_to_ends(gradient, x, target="unique_consecutive"), host * starts)


@pytest.mark.parametrize("where", [None, True])
def test_unique_of_short_rows(need, rows, where):
    need(2.5 * rows * COLUMNS if where else 1.6 * rows * COLUMNS)
    shape = (rows * 1025, 1023)
    x, host = on_device(shape, np.uint8), on_host(ends(shape[0]), np.uint8, columns=1023)
    result = run_to_ends(lambda x: jb.unique(x, size=110, where=where), x, target="unique")
    assert_trees_same(result, reference.unique(host, 110)[:3])


def test_unique_of_long_rows(need, rows):
    need(10.2 * rows * COLUMNS)
    x, host = on_device((rows, COLUMNS), np.uint8), on_host(ends(rows), np.uint8)
    result = run_to_ends(lambda x: jb.unique(x, size=110), x, target="unique")
    assert_trees_same(result, reference.unique(host, 110)[:3])


@pytest.mark.parametrize(
    ("function", "encode", "bytes_for_each"),
    [(jb.unique_consecutive, reference.encode, 2.4), (jb.unique, reference.unique, 5.4)],
)
def test_keys_of_several_parts(need, rows, function, encode, bytes_for_each):
    need(bytes_for_each * rows * COLUMNS)
    columns = COLUMNS + 9  # A multiple of 16.
    x, host = on_device((rows, columns), np.uint8, 99), on_host(ends(rows), np.uint8, 99, columns)

    def runs(x):
        return function(x.reshape(rows, -1, 16), axis=1, size=500, return_inverse=True)

    expected = encode(host.reshape(4, -1, 16), 500, axis=1)
    result = run_to_ends(runs, x, target=f"{function.__name__}_parts")
    assert_trees_same(result, [*expected[:3], expected.inverse])


@pytest.mark.parametrize("axis", [0, 1])
def test_compress_and_its_gradient(need, rows, axis):
    need(2.1 * rows * COLUMNS)
    x, host = on_device((rows, COLUMNS), np.uint8), on_host(ends(rows), np.uint8)
    if axis == 0:
        where = np.arange(rows) != 1
        expected = [on_host([0, 2, rows - 1, 0], "u1"), on_host([0, 0, rows - 3, rows - 2], "u1")]
        expected[0][-1] = expected[1][1] = 0
    else:
        where = np.arange(COLUMNS) % 7 > 0
        expected = (
            selection_reference.compress(host, where, 1)[0],
            selection_reference.put_back(host, where, 1),
        )

    def values(x, where):
        return jb.compress(x, where=where, axis=axis)[0]

    assert_same(run_to_ends(values, x, where, target="compress"), expected[0])
    result = run_to_ends(lambda x, m: pull_back(values)(x, x, m), x, where, target="compress_grad")
    assert_same(result, expected[1])


def test_true_indices(need, rows):
    need(5.1 * rows * COLUMNS)
    mask, host = on_device((rows, COLUMNS), bool), on_host(ends(rows), bool)
    result = run_to_ends(jb.true_indices, mask, target="true_indices")
    assert_trees_same(result, selection_reference.true_indices(host))


def test_longest_mask_is_all_true(need):
    length = 2**31 - 1
    need(1.1 * length)
    index, count = run(
        functools.partial(jb.true_indices, size=2), jnp.ones(length, bool), calls=["true_indices"]
    )
    assert (index.tolist(), count.item()) == ([0, 1], length)


def test_group_by_of_short_rows(need, rows):
    need(5.2 * rows * COLUMNS)
    shape = (rows * 1025, 1023)
    keys, host = on_device(shape, np.int8), on_host(ends(shape[0]), np.int8, columns=1023)
    result = run_to_ends(lambda keys: jb.group_by(keys, 20), keys, target="group_by")
    assert_trees_same(result, selection_reference.group_by(host, 20)[:2])


def test_group_by_of_long_rows(need):
    rows = 2**11 + 3
    need(20.2 * rows * COLUMNS)
    keys, host = on_device((rows, COLUMNS), np.int8), on_host(ends(rows), np.int8)
    result = run_to_ends(lambda keys: jb.group_by(keys, 90), keys, target="group_by")
    assert_trees_same(result, selection_reference.group_by(host, 90)[:2])


@pytest.mark.parametrize("name", ["group_by", "unique"])
def test_longest_row_is_sorted_though_one_key_fills_nearly_all_of_it(need, name):
    length = 2**31 - 1
    need(20.2 * length)

    @jax.jit
    def make_keys():
        places = lax.iota(np.int32, length)
        return jnp.where(places == 0, 2, (places < length - 1).astype(np.int8))

    def program(keys):
        if name == "unique":
            runs = jb.unique(keys, size=3, return_index=True)
            return runs.counts, runs.index
        groups = jb.group_by(keys, 3)
        return groups.counts, jnp.concatenate([groups.order[:2], groups.order[-1:]])

    result = run(program, make_keys(), calls=[name])
    assert [each.tolist() for each in result] == [[1, length - 2, 1], [length - 1, 1, 0]]


@pytest.mark.parametrize("length", [2**23 + 1, 2**25, 2**26 + 1], ids=["2", "4", "sorted twice"])
def test_inverse_whose_windows_have_many_panes(need, length):
    need(40 * length)

    def misplaced(keys):
        groups = jb.group_by(keys, 2**16, return_inverse=True)
        return jnp.count_nonzero(groups.inverse[groups.order] != jnp.arange(length))

    assert (
        run(misplaced, jax.random.bits(jax.random.key(0), (length,), "u2"), calls=["group_by"]) == 0
    )


@pytest.mark.parametrize("count", [5000, 9000], ids=["in a table", "in buckets"])
def test_segment_sum_of_narrow_slices(need, rows, count):
    rows //= 2
    need(16 * rows * COLUMNS)
    x = on_device((rows, COLUMNS), np.int32)
    ids = np.arange(COLUMNS, dtype=np.int32) * 7 % (count + 3)
    sums = run_to_ends(jax.vmap(lambda x: jb.segment_sum(x, ids, count)), x, target="segment_sum")
    host = on_host(ends(rows), np.int32)
    assert_same(sums, np.stack([selection_reference.segment_sum(row, ids, count) for row in host]))


def test_most_groups(need):
    most = 2**31 - 1
    need(4.1 * most)

    def program(keys):
        groups = jb.group_by(keys, most)
        return groups.order, groups.counts[:2], groups.counts[-2:]

    result = run(program, np.int32([most, most - 1, -1, 1, most - 1]), calls=["group_by"])
    assert [each.tolist() for each in result] == [[3, 1, 4, 0, 2], [0, 1], [0, 2]]


def test_segment_sum_and_its_gradient(need, rows):
    need(2.1 * rows * COLUMNS)
    x, ids = on_device((rows, COLUMNS), np.uint8), np.full(rows, -1, np.int32)
    ids[ends(rows)] = 1, 0, 0, 1

    def program(x, ids):
        sums = jb.segment_sum(x, ids, 2)
        return sums, pull_back(jb.segment_sum)(x, sums, ids, 2)

    sums, gradient = run(program, x, ids, calls=["group_by", "segment_reduce"])
    expected = selection_reference.segment_sum(on_host(ends(rows), np.uint8), ids[ends(rows)], 2)
    assert_trees_same([sums, rows_at_ends(gradient)], [expected, expected[[1, 0, 0, 1]]])


def test_repeat_interleave(need, rows):
    need(3.1 * rows * COLUMNS)
    x, counts = on_device((rows, COLUMNS), np.uint8), on_device((rows, COLUMNS), np.int8, 2)
    decode = functools.partial(jb.repeat_interleave, axis=1, size=COLUMNS)
    result = run_to_ends(decode, x, counts, target="repeat_interleave")
    host = on_host(ends(rows), np.uint8), on_host(ends(rows), np.int8, 2)
    assert_same(result, reference.repeat_interleave(*host, 1, COLUMNS))


def test_repeat_interleave_of_wide_slices(need, rows):
    need(2 * rows * COLUMNS)
    x, counts = on_device((rows, COLUMNS), np.uint8), np.ones(rows, np.int32)
    counts[:2], counts[-2] = (2, 0), 0
    decode = functools.partial(jb.repeat_interleave, axis=0, size=rows, fill_value=200)
    expected = on_host([0, 0, rows - 1, 0], np.uint8)
    expected[-1] = 200
    assert_same(run_to_ends(decode, x, counts, target="repeat_interleave"), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_repeat_interleave_gradient(need, rows, axis):
    need(3.5 * rows * COLUMNS)
    cotangent, host = on_device((rows, COLUMNS), np.float16), on_host(ends(rows), np.float16)
    if axis == 0:
        counts = np.array([1, 1, *[8] * (rows // 8 - 1), 7, 1, 1], np.int32)
        expected = host
    else:
        counts = np.arange(COLUMNS // 9, dtype=np.int32) % 20
        expected = reference.sum_segments(host, counts, 1)
    shape = (len(counts), COLUMNS) if axis == 0 else (rows, len(counts))

    def backward(cotangent, counts):
        x, size = jax.ShapeDtypeStruct(shape, np.float16), cotangent.shape[axis]
        return pull_back(jb.repeat_interleave)(x, cotangent, counts, axis, size=size)

    assert_same(run_to_ends(backward, cotangent, counts, target="repeat_interleave_grad"), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["segment_reduce", "segment_scan", "segment_softmax"])
def test_segments(need, rows, name, axis):
    need(4.5 * rows * COLUMNS)
    x, host = on_device((rows, COLUMNS), np.float16), on_host(ends(rows), np.float16)
    if axis == 0:
        counts, host_counts = (
            np.int32([1, 1, *[8] * (rows // 8 - 1), 7, 1, 1]),
            np.ones(4, np.int32),
        )
        host = host[None]
    else:
        counts = host_counts = np.int32([500_000, *np.arange(COLUMNS // 20) % 20])
    op = [] if name == "segment_softmax" else ["max"]

    def function(x, counts):
        return getattr(jb, name)(x, *op, counts=counts, axis=axis)

    expected = getattr(segment_reference, name.removeprefix("segment_"))(host, *op, host_counts)
    result = run_to_ends(function, x, counts, target=name)
    segment_reference.assert_close(result, expected.reshape(result.shape))


def test_segment_reduce_through_an_order(need, rows):
    need(1.5 * rows * COLUMNS)
    x, order = on_device((rows, COLUMNS), np.uint8), np.int32(ends(rows))

    def function(x, order):
        return jb.segment_reduce(x, "max", counts=[1] * 4, order=order)

    assert_same(run(function, x, order, calls=["segment_reduce"]), on_host(ends(rows), np.uint8))


def test_segment_index(need, rows):
    need(8.5 * rows * COLUMNS)
    counts, host = on_device((rows, 20_000), np.int8), on_host(ends(rows), np.int8, columns=20_000)
    index = functools.partial(jb.segment_index, size=COLUMNS)
    result = run_to_ends(index, counts, target="segment_index")
    assert_trees_same(result, segment_reference.index(host, COLUMNS))
