import jax.numpy as jnp
import numpy as np
import pytest
import reference
from programs import Cases, pull_back
from samples import SUMMANDS, WHOLE_BYTES, assert_same, random_bits, small_integers

import jax_baracuda as jb

pytestmark = [pytest.mark.codegen, pytest.mark.usefixtures("device")]

RANKS = [(((2, 3, 1) * 4)[:rank], ((2, 1, 2, 1) * 3)[:rank]) for rank in range(11)]
UNEQUAL_RANKS = [((), (3,)), ((3,), (2, 2)), ((2, 3, 4), (2,)), ((5,), ()), ((3,), (1, 1, 1))]
EMPTY = [((2, 3), (0, 2)), ((0, 3), (2, 2)), ((3,), (2, 0)), ((), (0,))]
MANY_TILES = [
    ((3,), (100_001,)),
    ((100_003,), (5,)),
    ((211, 223), (3, 2)),
    ((1001, 1), (1, 301)),
    ((17, 19, 3), (9, 33, 1)),
    ((1, 1025), (300, 1)),
]


def add(cases, x, repeats, function=jb.repeat):
    cases.add(np.tile(x, repeats), function, x, repeats)


def add_gradient(cases, shape, repeats, dtype):
    x = np.zeros(shape, dtype)
    cotangent = small_integers(np.tile(x, repeats).shape, dtype)
    expected = reference.sum_copies(cotangent, shape)
    cases.add(expected, pull_back(jb.repeat), x, cotangent, repeats)


def test_every_dtype_keeps_its_bits(implementation):
    with Cases(implementation, "repeat") as cases:
        for dtype in WHOLE_BYTES:
            add(cases, random_bits((7, 37), dtype), (2, 3))


def test_any_rank_of_array_and_repeats(implementation):
    with Cases(implementation, "repeat") as cases:
        for shape, repeats in RANKS + UNEQUAL_RANKS + EMPTY + [((2,) * 10, (2, 1) * 5)]:
            add(cases, random_bits(shape, np.int16), repeats)


def test_arrays_of_many_tiles(implementation):
    with Cases(implementation, "repeat") as cases:
        for dtype, (shape, repeats) in zip("BefBhi", MANY_TILES, strict=True):
            add(cases, random_bits(shape, dtype), repeats)


def test_tile_takes_integers_and_concrete_arrays(implementation):
    x = random_bits((2, 3), np.int32)
    for reps in (2, np.int64(2), np.array(2), jnp.array(2), [1, 2], range(1, 3), jnp.array([1, 2])):
        assert_same(jb.tile(x, reps, implementation=implementation), np.tile(x, 2))


def test_empty_array_takes_any_number_of_repeats(implementation):
    result = jb.repeat(np.zeros((0, 3), np.int8), (2**70, 2), implementation=implementation)
    assert result.shape == (0, 6)


def test_gradient_in_every_dtype(implementation):
    with Cases(implementation, "repeat_grad") as cases:
        for dtype in SUMMANDS:
            add_gradient(cases, (7, 5), (6, 7), dtype)


def test_gradient_at_any_rank(implementation):
    with Cases(implementation, "repeat_grad") as cases:
        for shape, repeats in RANKS + UNEQUAL_RANKS:
            add_gradient(cases, shape, repeats, np.float32)


def test_gradient_of_an_empty_result_is_zero(implementation):
    with Cases(implementation, None) as cases:
        for shape, repeats in EMPTY:
            x = np.ones(shape, np.float32)
            cases.add(np.zeros_like(x), pull_back(jb.repeat), x, np.tile(x, repeats), repeats)


def test_gradient_of_many_copies_is_rounded_once(implementation):
    with Cases(implementation, "repeat_grad") as cases:
        for i, (shape, repeats) in enumerate(MANY_TILES):
            add_gradient(cases, shape, repeats, (jnp.bfloat16, np.float16, np.float32)[i % 3])


def test_gradient_in_float64_is_added_in_float64(implementation):
    with Cases(implementation, "repeat_grad") as cases:
        cotangent = np.array([1, 2**-40, 1, 2**-40])
        cases.add(np.array([2 + 2**-39]), pull_back(jb.repeat), np.zeros(1), cotangent, (4,))
