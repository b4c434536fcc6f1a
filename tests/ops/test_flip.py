import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import Cases, if_native, native_calls, pull_back, run
from samples import WHOLE_BYTES, assert_same, random_bits

import jax_baracuda as jb

pytestmark = [pytest.mark.codegen, pytest.mark.usefixtures("device")]


def add(cases, x, axis, **options):
    cases.add(np.asarray(np.flip(x, axis)), jb.flip, x, axis, **options)


def test_every_dtype_keeps_its_bits(implementation):
    with Cases(implementation, "flip") as cases:
        for dtype in WHOLE_BYTES:
            add(cases, random_bits((5, 67, 3), dtype), (0, 2))


def test_every_subset_of_axes(implementation):
    x = random_bits((3, 5, 2, 7), np.int16)
    with Cases(implementation, "flip") as cases:
        for count in range(5):
            for axes in itertools.combinations(range(4), count):
                add(cases, x, axes)


def test_ranks_zero_to_ten(implementation):
    with Cases(implementation, "flip") as cases:
        for rank in range(11):
            x = random_bits(((2, 3, 2) * 4)[:rank], np.float32)
            add(cases, x, None)
            add(cases, x, tuple(range(0, rank, 2)))


def test_axis_may_be_any_integer_or_sequence(implementation):
    x = random_bits((3, 4, 5), np.uint8)
    with Cases(implementation, "flip") as cases:
        for axis in (1, -1, np.int8(-3), [2, 0], (-1, 1), range(2)):
            add(cases, x, axis)
    assert_same(jb.flip(x, np.array([0, 2]), implementation=implementation), x[::-1, :, ::-1])


def test_unit_and_empty_axes(implementation):
    with Cases(implementation, "flip") as cases:
        for shape in [(2, 1, 3), (1, 1, 1), (1, 4, 1), (0, 2, 3), (2, 0, 3), (2, 3, 0)]:
            add(cases, random_bits(shape, np.int32), (1, 2))


@pytest.mark.parametrize("inplace", [False, True])
def test_arrays_of_many_tiles(implementation, inplace):
    with Cases(implementation, "flip") as cases:
        add(cases, random_bits(1_000_003, np.uint8), 0, inplace=inplace)
        add(cases, random_bits((511, 1025), np.float16), 1, inplace=inplace)
        add(cases, random_bits((511, 513), np.float32), 0, inplace=inplace)
        add(cases, random_bits((3, 201, 333, 3), np.uint8), 2, inplace=inplace)
        add(cases, random_bits((70_001, 3), np.uint8), 1, inplace=inplace)
        add(cases, random_bits((33, 65, 129), np.complex64), (0, 2), inplace=inplace)


def test_gradient_is_a_flip(implementation):
    x, cotangent = random_bits((9, 5), jnp.bfloat16), random_bits((9, 5), jnp.bfloat16, seed=1)
    with Cases(implementation, "flip") as cases:
        for axis in (0, 1, None):
            cases.add(np.flip(cotangent, axis), pull_back(jb.flip), x, cotangent, axis)


def test_inplace_flip_of_a_donated_array_needs_no_second_buffer():
    expected = random_bits((301, 1001), np.float32)
    x = jnp.array(expected[::-1, ::-1])
    compiled = jax.jit(lambda x: jb.flip(x, inplace=True), donate_argnums=0).lower(x).compile()
    memory = compiled.memory_analysis()
    assert native_calls(compiled) == ["flip"]
    assert memory.alias_size_in_bytes >= x.nbytes
    assert memory.temp_size_in_bytes < x.nbytes // 100
    assert_same(compiled(x), expected)


def test_inplace_flip_of_an_intermediate_needs_no_second_buffer():
    x = np.arange(300_000, dtype=np.int32)
    compiled = jax.jit(lambda x: jb.flip(x + 1, inplace=True)).lower(x).compile()
    assert native_calls(compiled) == ["flip"]
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes // 100
    assert_same(compiled(x), x[::-1] + 1)


def test_inplace_flip_leaves_a_live_input_intact(implementation):
    def flip_and_reuse(x):
        y = x + 1
        return jb.flip(y, inplace=True, implementation=implementation) - 2 * y

    host = np.arange(100_000, dtype=np.int32)
    x = jnp.array(host)
    assert_same(jb.flip(x, inplace=True, implementation=implementation), host[::-1])
    assert_same(x, host)
    result = run(flip_and_reuse, x, calls=if_native(implementation, "flip"))
    assert_same(result, host[::-1] - 2 * host - 1)
