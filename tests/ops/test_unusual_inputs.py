"""Layouts, weak types, scalars, and the dtypes that some kernels do not take."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import reference
from jax.experimental.layout import Format, Layout
from operations import EXAMPLES, RUN_LENGTH, each_of
from programs import Cases, assert_trees_same, if_native, pull_back, run
from samples import (
    OTHER_FLOAT8,
    SUB_BYTE,
    assert_same,
    is_inexact,
    random_bits,
    random_counts,
    random_runs,
    small_integers,
)

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")


@each_of(EXAMPLES)
def test_column_major_operands(example, device):
    operands = example.operands(3)
    column_major = Format(Layout((1, 0)), jax.device_put(0, device).sharding)
    placed = [jax.device_put(x, column_major) if x.ndim else x for x in operands]
    assert placed[0].format.layout.major_to_minor == (1, 0)
    assert_trees_same(run(example, *placed, calls=[example.forward]), example.expected(*operands))


def test_numpy_views_and_objects_that_convert_themselves():
    class Wrapper:
        def __jax_array__(self):
            return jnp.asarray(x)

    x = np.arange(24, dtype=np.int32).reshape(4, 6).T[::-2]
    assert_same(jb.flip(x, 1), x[:, ::-1])
    assert_same(jb.flip(Wrapper(), 1), x[:, ::-1])


@pytest.mark.parametrize("x64", [False, True])
def test_result_types_are_those_of_jax_numpy(x64):
    pairs = [
        (jb.flip, jnp.flip),
        (lambda x: jb.tile(x, 2), lambda x: jnp.tile(x, 2)),
        (lambda x: jb.repeat_interleave(x, 2), lambda x: jnp.repeat(x, 2)),
        (lambda x: jb.repeat_interleave(x, 1, size=2), lambda x: jnp.repeat(x, 2)),
        (lambda x: jb.unique_consecutive(x[None]).values, lambda x: x[None]),
        (lambda x: jb.unique(x[None]).values, lambda x: x[None]),
        (lambda x: jb.unique(x[None, None], axis=0).values, lambda x: x[None, None]),
        (lambda x: jb.compress(x[None], where=np.ones(1, bool))[0], lambda x: x[None]),
        (lambda x: jb.cast(x, np.complex64), lambda x: x.astype(np.complex64)),
    ]
    with jax.enable_x64(x64):
        for x in (True, 2, 2.0, 2j, np.float64(2), np.uint64(2), np.array(2, np.int8)):
            for ours, theirs in pairs:
                assert jax.make_jaxpr(ours)(x).out_avals == jax.make_jaxpr(theirs)(x).out_avals


def test_64_bit_numpy_inputs_are_narrowed_when_64_bit_types_are_off():
    assert_same(jb.flip(np.array([2**31 - 1, -(2**31)])), np.array([-(2**31), 2**31 - 1], "i4"))
    assert_same(jb.flip(np.array([2**32 - 1, 0], "u8")), np.array([0, 2**32 - 1], "u4"))
    assert jb.unique_consecutive(np.array([1, 1 + 2**-40])).num_runs == 1


def test_counts_and_positions_are_int32_with_64_bit_types_on(implementation):
    with jax.enable_x64(True):
        for example in RUN_LENGTH:
            operands = example.operands(2)
            result = example(*operands, implementation=implementation)
            assert_trees_same(result, example.expected(*operands))


@pytest.mark.parametrize("kind", ["threefry2x32", "rbg"])
def test_prng_keys_move_whole(implementation, kind):
    data = random_bits((3, 2, 2 if kind == "threefry2x32" else 4), np.uint32)
    counts = np.array([2, 0, 1], np.int32)

    def program(data):
        keys = jax.random.wrap_key_data(data, impl=kind)
        results = [
            jb.flip(keys, implementation=implementation),
            jb.repeat(keys, (2, 1, 3), implementation=implementation),
            jb.repeat_interleave(keys, 2, implementation=implementation),
            jb.repeat_interleave(keys, counts, 0, size=4, implementation=implementation),
        ]
        assert {result.dtype for result in results} == {keys.dtype}
        return list(map(jax.random.key_data, results))

    calls = if_native(implementation, "flip", "repeat", "repeat", "repeat_interleave")
    expected = [
        data[::-1, ::-1],
        np.tile(data, (2, 1, 3, 1)),
        np.repeat(data.reshape(6, -1), 2, 0),
        reference.repeat_interleave(data, counts, 0, 4),
    ]
    assert_trees_same(run(program, data, calls=calls), expected)


@pytest.mark.parametrize("dtype", SUB_BYTE, ids=str)
def test_sub_byte_types_fall_back_to_xla(dtype):
    x, counts = random_runs((3, 7), dtype), random_counts(7)
    with Cases(None, None) as cases:
        cases.add(x[:, ::-1], jb.flip, x, 1)
        cases.add(np.tile(x, 3), jb.tile, x, 3)
        expected = reference.repeat_interleave(x, counts, 1, 15, 1)
        cases.add(expected, jb.repeat_interleave, x, counts, 1, size=15, fill_value=1)
        cases.add(reference.encode(x, fill_value=1)[:3], jb.unique_consecutive, x, fill_value=1)


def test_counts_may_be_sub_byte_integers():
    x, counts = np.arange(3, dtype=np.int32), np.array([7, 0, 2], ml_dtypes.int4)
    with Cases(None, "repeat_interleave") as cases:
        cases.add(np.repeat(x, [7, 0, 2]), jb.repeat_interleave, x, counts, size=9)
    assert_same(jb.repeat_interleave(x, counts), np.repeat(x, [7, 0, 2]))


def test_every_other_float8_is_encoded_by_value():
    with Cases(None, None) as cases:
        for dtype in OTHER_FLOAT8:
            x = random_runs(200, dtype)
            cases.add(reference.encode(x, fill_value=1)[:3], jb.unique_consecutive, x, fill_value=1)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fnuz, ml_dtypes.int4])
def test_unique_sorts_dtypes_without_a_kernel(dtype):
    x = random_runs(200, dtype)
    assert_trees_same(tuple(jb.unique(x)), reference.unique(x)[:3])


def test_gradient_in_a_dtype_without_a_kernel_falls_back_to_xla():
    dtype, counts = ml_dtypes.float8_e4m3fnuz, np.array([50, 150], np.int32)
    x, ones = np.zeros(2, dtype), np.ones(200, dtype)
    with Cases(None, None) as cases:
        cases.add(np.full(2, 100).astype(dtype), pull_back(jb.tile), x, ones, 100)
        cases.add(counts.astype(dtype), pull_back(jb.repeat_interleave), x, ones, counts, size=200)


def test_cast_of_other_dtypes_follows_astype():
    x = np.array([1, 0.5, 1.5, 1.25], np.float32)
    z = small_integers(9, np.complex64)
    with Cases(None, None) as cases:
        for dtype in OTHER_FLOAT8[:-1] + SUB_BYTE:
            cases.add(x.astype(dtype), jb.cast, x, dtype)
            cases.add(x.astype(dtype).astype(np.float32), jb.cast, x.astype(dtype), np.float32)
        cases.add(x.astype(np.complex64), jb.cast, x, np.complex64)
        cases.add(z.astype(np.complex128), jb.cast, z, np.complex128)
        cases.add(z != 0, jb.cast, z, bool)


@pytest.mark.filterwarnings("ignore:Casting (from )?complex")
def test_cast_from_complex_keeps_the_real_part_and_its_derivative():
    z = small_integers(9, np.complex64)
    with Cases(None, None) as cases:
        cases.add(z.real, jb.cast, z, np.float32)
        cases.add(z.real.astype(z.dtype), pull_back(jb.cast), z, z.real, np.float32)
        cases.add(z.real, pull_back(jb.cast), z.real, z, np.complex64)


def test_saturating_cast_of_other_dtypes_clamps_first():
    with Cases(None, None, any_nan=True) as cases:
        for dtype in OTHER_FLOAT8[:-1] + SUB_BYTE:
            info = (ml_dtypes.finfo if is_inexact(dtype) else ml_dtypes.iinfo)(dtype)
            expected = np.array([info.min, 1, info.max]).astype(dtype)
            for x in (np.array([-np.inf, 1, 1e9], "f4"), np.array([-(2**30), 1, 2**30], "i4")):
                cases.add(expected, jb.cast, x, dtype, saturate=True)
        x = np.array([-np.inf, np.nan, 2], ml_dtypes.float8_e3m4)
        for dtype in (np.float16, np.float64):
            expected = np.array([np.finfo(dtype).min, np.nan, 2], dtype)
            cases.add(expected, jb.cast, x, dtype, saturate=True)
        x = np.array([-8, 7], ml_dtypes.int4)
        cases.add(np.array([0, 7], np.uint8), jb.cast, x, np.uint8, saturate=True)
