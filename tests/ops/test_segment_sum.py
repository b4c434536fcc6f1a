import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import selection_reference as reference
from programs import (
    GROUPED_SUM,
    Cases,
    assert_trees_same,
    if_native,
    native_calls,
    needs_cuda_build,
    pull_back,
    run,
    small_sum,
)
from samples import SUMMANDS, assert_same, random_bits, random_keys, small_integers

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")

# No table takes slices of so many features.
WIDE = 65


def add(cases, data, ids, num_segments, **options):
    expected = reference.segment_sum(data, ids, num_segments)
    cases.add(expected, jb.segment_sum, data, ids, num_segments, **options)


def test_every_dtype_of_data_and_of_ids(implementation):
    dtypes = SUMMANDS if implementation == "native" else [np.int8, jnp.bfloat16, np.complex64]
    with Cases(implementation, *GROUPED_SUM) as cases:
        for i, dtype in enumerate(dtypes):
            ids = random_keys(50, 7).astype(SUMMANDS[i % 8])
            add(cases, small_integers((50, WIDE), dtype), ids, 7)


def test_every_real_dtype_of_narrow_slices(platform):
    """The sums of the narrowest integers wrap."""
    with Cases("native", *small_sum(platform)) as cases:
        for i, dtype in enumerate(each for each in SUMMANDS if each.kind != "c"):
            draw = random_bits if dtype.kind in "iu" else small_integers
            add(cases, draw((50, 3), dtype), random_keys(50, 7).astype(SUMMANDS[i % 8]), 7)


def test_any_rank_and_nothing_to_add(platform, implementation):
    problems = [((1,), 1), ((9, 1, 1, 3), 20), ((0, 2), 3), ((5, 0), 3), ((5, 2), 0)]
    with Cases(implementation, *small_sum(platform)) as cases:
        for shape, count in problems:
            add(cases, small_integers(shape, np.float32), random_keys(shape[0], count), count)


def test_long_rows_of_few_and_of_many_segments(platform):
    for calls, problems in [
        (small_sum(platform), [((2047,), 3), ((100_003,), 300_000), ((100_003, 16), 3000)]),
        (
            ["segment_sum"],
            [((2048,), 3), ((100_003,), 3), ((100_003,), 200_000), ((4097, 3), 2731)],
        ),
        (GROUPED_SUM, [((4097, 3, 43), 513), ((100_003, 4), 200_000)]),
    ]:
        with Cases("native", *calls) as cases:
            for shape, count in problems:
                add(cases, small_integers(shape, np.float32), random_keys(shape[0], count), count)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, jnp.bfloat16, np.float32])
@pytest.mark.parametrize("count", [50, 30_000])
def test_many_narrow_slices_are_summed_without_grouping(dtype, count):
    data, ids = small_integers((2**17, 3), dtype), random_keys(2**17, count).astype(np.int16)
    compiled = jax.jit(lambda *args: jb.segment_sum(*args, count)).lower(data, ids).compile()
    assert set(native_calls(compiled)) - {"cast"} == {"segment_sum"}
    assert_same(compiled(data, ids), reference.segment_sum(data, ids, count))


def test_float32_slices_of_up_to_sixteen_are_not_grouped_in_a_very_long_row():
    with Cases("native", "segment_sum") as cases:
        for shape, count in [((2**19, 3, 3), 910), ((2**19 + 1, 13), 7), ((2**19, 16), 512)]:
            add(cases, small_integers(shape, np.float32), random_keys(shape[0], count), count)


def test_long_rows_of_booleans_are_counted_and_of_narrow_integers_transposed():
    ids, sums = random_keys(2**17, 5), np.int8([1, 2, 3, 4, 5])
    counted = jb.segment_sum(ids != 3, ids, 5)
    assert_same(counted, reference.segment_sum((ids != 3).astype(np.int32), ids, 5))
    transpose = jax.linear_transpose(lambda x: jb.segment_sum(x, ids, 5), ids.astype(np.int8))
    assert_same(transpose(sums)[0], reference.take_segments(sums, ids))


def test_sums_without_grouping_are_mapped_and_transposed():
    def program(x, ids, cotangent):
        rows = jax.vmap(lambda x: jb.segment_sum(x, ids, 50))
        once = jax.linear_transpose(rows, x)
        return rows(x), once(cotangent)[0], jax.linear_transpose(once, cotangent)((2 * x,))[0]

    x, cotangent = small_integers((2, 2**17), np.float32), small_integers((2, 50), np.float32)
    ids = random_keys(2**17, 50).astype(np.int32)
    sums = np.stack([reference.segment_sum(row, ids, 50) for row in x])
    taken = np.stack([reference.take_segments(row, ids) for row in cotangent])
    results = run(program, x, ids, cotangent, calls=["segment_sum"] * 2)
    assert_trees_same(results, [sums, taken, 2 * sums])


@needs_cuda_build
def test_export_holds_each_platforms_own_steps(platform):
    data, ids = small_integers((1500, 3), np.float32), random_keys(1500, 2000)
    exported = jax.export.export(
        jax.jit(lambda *args: jb.segment_sum(*args, 2000)),
        platforms=("cpu", "cuda", "tpu"),
        disabled_checks=jb.export_checks(),
    )(data, ids)
    targets = re.findall(r"@jax_baracuda_(\w+)_v1\(", exported.mlir_module())
    assert sorted(targets) == [*GROUPED_SUM, "segment_sum"]
    sums = run(exported.call, data, ids, calls=small_sum(platform))
    assert_same(sums, reference.segment_sum(data, ids, 2000))


def test_claim_that_the_ids_are_sorted_changes_nothing(platform):
    data, ids = small_integers(50, np.float32), random_keys(50, 7)
    with Cases("native", *small_sum(platform)) as cases:
        for claimed in (ids, np.sort(ids)):
            add(cases, data, claimed, 7, indices_are_sorted=True)


@pytest.mark.parametrize("x64", [False, True])
def test_types_are_those_of_jax_ops_and_concrete_ids_give_the_number_of_segments(x64):
    ids = np.array([4, 0, -1])
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("standard"):
        weak = jnp.broadcast_to(2.0, (3, 2))
        for data in (2, 2.0, weak, np.ones(3), np.ones(3, np.uint8), np.ones((1, 2), np.float16)):
            ours = jax.make_jaxpr(lambda data: jb.segment_sum(data, ids))(data)
            theirs = jax.make_jaxpr(lambda data: jax.ops.segment_sum(data, ids, 5))(data)
            assert ours.out_avals == theirs.out_avals


def test_concrete_ids_that_name_no_segment_give_none():
    for ids in (np.int32([]), jnp.array([-3, -2])):
        assert jax.eval_shape(functools.partial(jb.segment_sum, 1, ids)).shape == (0,)


def test_booleans_are_counted_and_one_slice_stands_for_all(platform, implementation):
    ids, ones = np.int32([1] * 1000 + [0, 5]), np.ones((1, 2), jnp.bfloat16)
    with Cases(implementation, *small_sum(platform)) as cases:
        cases.add(np.int32([0, 1000]), jb.segment_sum, ids > 0, ids, 2)
        cases.add(np.int32([1, 1000]), jb.segment_sum, np.array(True), ids, 2)
        cases.add(ones * np.array([[1], [1000]], ones.dtype), jb.segment_sum, ones, ids, 2)
    cotangent = np.array([[0, 0], [1, 2]], ones.dtype)
    with Cases(implementation, None) as cases:
        expected = np.array([[1000, 2000]], ones.dtype)
        cases.add(expected, pull_back(jb.segment_sum), ones, cotangent, ids, 2)


def test_dtypes_without_a_kernel_are_still_grouped_by_one():
    with Cases(None, "group_by") as cases:
        for dtype in (jnp.int4, jnp.float8_e4m3fnuz):
            data = np.array([1, 2, 4, 1], dtype)
            cases.add(np.array([2, 5], dtype), jb.segment_sum, data, np.int32([1, 0, 1, 2]), 2)


def test_calls_that_share_their_ids_group_them_once():
    def program(x, y, ids):
        sums, tangent = jax.jvp(lambda x: jb.segment_sum(x, ids, 7), (x,), (2 * x,))
        return sums, tangent, jb.segment_sum(y, ids, 7, True), jb.group_by(ids, 7).counts

    x, y = small_integers((5000, WIDE), "f4"), small_integers((5000, 2, WIDE), "i4")
    ids = random_keys(5000, 7)
    results = run(program, x, y, ids, calls=["group_by", *["segment_reduce"] * 3])
    sums = [reference.segment_sum(each, ids, 7) for each in (x, 2 * x, y)]
    assert_trees_same(results, [*sums, reference.group_by(ids, 7).counts])


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((300, 3), jnp.bfloat16), ((2**20, 3), np.float32), ((2**20, 2, 2), jnp.bfloat16)],
)
def test_gradient_is_one_gather_that_keeps_every_bit(implementation, shape, dtype):
    """The ids that are dropped are both negative and too large, and the cotangent has NaNs."""
    segments = 200
    x, ids = np.zeros(shape, dtype), random_keys(shape[0], segments)
    cotangent = random_bits((segments, *shape[1:]), x.dtype)
    backward = functools.partial(
        pull_back(jb.segment_sum), num_segments=segments, implementation=implementation
    )
    lowered = jax.jit(backward).lower(x, cotangent, ids)
    assert re.findall(r'"stablehlo\.(gather|scatter|sort)"', lowered.as_text()) == ["gather"]
    compiled = lowered.compile()
    assert native_calls(compiled) == []
    assert_same(compiled(x, cotangent, ids), reference.take_segments(cotangent, ids))


def test_gradient_of_a_batch_of_long_rows_drops_the_ids_of_each():
    x, ids = np.zeros((2, 2**20, 3), np.float32), random_keys((2, 2**20), 7)
    cotangent = random_bits((2, 7, 3), x.dtype)
    backward = jax.vmap(functools.partial(pull_back(jb.segment_sum), num_segments=7))
    expected = np.stack([reference.take_segments(*row) for row in zip(cotangent, ids, strict=True)])
    assert_same(jax.jit(backward)(x, cotangent, ids), expected)


@pytest.mark.parametrize("dtype", [np.int32, jnp.bfloat16])
def test_transpose_of_the_gradient_is_the_sum_again(platform, implementation, dtype):
    def twice(x, ids):
        function = functools.partial(jb.segment_sum, implementation=implementation)
        once = jax.linear_transpose(lambda x: function(x, ids, 2), x)
        return jax.linear_transpose(once, x[:2])((x,))[0]

    x, ids = np.ones(1002, dtype), np.int32([1] * 1000 + [0, -1])
    calls = if_native(implementation, *small_sum(platform))
    assert_same(run(twice, x, ids, calls=calls), np.array([1, 1000], dtype))
