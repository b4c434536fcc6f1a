"""flip, repeat and repeat's gradient, on shapes around the edges of their tiles."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
import pytest
import reference
from samples import SUMMANDS, assert_same, random_bits, small_integers

from jax_baracuda._ops.flip import Flip
from jax_baracuda._ops.repeat import Repeat, SumCopies

WIDTHS = [np.dtype(name) for name in ("u1", "u1", "u2", "u4", "u8", "c16")]

BOTH_WIDTHS = (32, 64)


def draw_bytes(kernels):
    # CUDA tiles reach their full size only in an array of some megabytes.
    return kernels.pick([kernels.length(2**16), 2**17, 2**19] * 10 + [9 * 2**20])


def draw_repeats(kernels, dtype):
    """A shape and its repeats."""
    rank, elements = kernels.pick([1, 2, 2, 3, 4, 6, 10]), draw_bytes(kernels) // dtype.itemsize
    if kernels.chance(0.5):
        lengths = kernels.shape(2 * rank, elements)
        return lengths[:rank], lengths[rank:]
    repeats = tuple(kernels.pick([1, 1, 2, 3, 7][: 5 if rank < 6 else 4]) for _ in range(rank))
    return kernels.shape(rank, elements // math.prod(repeats)), repeats


@pytest.mark.parametrize("in_place", [False, True])
def test_flip_matches_numpy(kernels, in_place):
    for seed in range(120):
        dtype, rank = kernels.pick(WIDTHS), kernels.pick([1, 2, 2, 3, 4, 6, 10])
        x = random_bits(kernels.shape(rank, draw_bytes(kernels) // dtype.itemsize), dtype, seed)
        axes = tuple(axis for axis in range(-rank, 0) if kernels.chance(0.5))
        (y,) = kernels.call(Flip("native", axes, in_place), x)
        assert_same(y, np.flip(x, axes), f"{dtype}{x.shape} along {axes}")
    kernels.assert_reached("exchanges" if in_place else "tiles", BOTH_WIDTHS)


def test_repeat_matches_numpy(kernels):
    for seed in range(160):
        dtype = kernels.pick(WIDTHS)
        shape, repeats = draw_repeats(kernels, dtype)
        x = random_bits(shape, dtype, seed)
        (y,) = kernels.call(Repeat("native", repeats), x)
        assert_same(y, np.tile(x, repeats), f"{dtype}{shape} by {repeats}")
    kernels.assert_reached("tiles", BOTH_WIDTHS)


def test_bytes_with_many_axes_in_a_tile(kernels):
    x = random_bits((1301, 7, 3, 5, 31), np.uint8)
    for axes in [(-4, -2), (-5, -3, -1)]:
        assert_same(*kernels.call(Flip("native", axes, False), x), np.flip(x, axes), axes)
    # A tile is then one step along the first axis, and its bands run along the second.
    for axes in [(-3, -1), (-4, -2)]:
        y = random_bits((601, 7, 33, 57), np.uint8)
        assert_same(*kernels.call(Flip("native", axes, False), y), np.flip(y, axes), axes)
    for y, repeats in [(x[:, 0, 0], (1, 9, 7)), (x[0, 0], (3001, 3, 2))]:
        assert_same(*kernels.call(Repeat("native", repeats), y), np.tile(y, repeats), repeats)
    kernels.assert_reached("bands", BOTH_WIDTHS)


@pytest.mark.parametrize(
    ("shape", "repeats"),
    [
        pytest.param((7001, 7, 3, 5), (2, 2, 3, 2), id="two copies"),
        pytest.param((581, 35, 3, 5), (1, 13, 2, 2), id="unequal copies"),
        pytest.param((601, 11, 57), (1, 7, 3), id="one step to a tile"),
        pytest.param((2003, 2, 4, 2, 2, 15), (1, 1, 2, 3, 2, 3), id="larger tiles"),
        pytest.param((1401, 4, 2, 1, 13, 1), (1, 2, 3, 1, 3, 7), id="smaller tiles"),
    ],
)
def test_bands_of_repeated_bytes(kernels, shape, repeats):
    x = random_bits(shape, np.uint8)
    assert_same(*kernels.call(Repeat("native", repeats), x), np.tile(x, repeats))
    assert {name for name, _ in kernels.reached} == kernels.names("bands")


@pytest.mark.parametrize(
    ("shape", "repeats"), [((6001, 3, 2, 2, 1), (1, 2, 7, 3, 3)), ((2501, 5, 117), (1, 3, 2))]
)
def test_two_byte_elements_with_many_axes_in_a_tile(kernels, shape, repeats):
    x = random_bits(shape, np.uint16)
    assert_same(*kernels.call(Repeat("native", repeats), x), np.tile(x, repeats))


def check_sum(kernels, dtype, shape, repeats, seed=0):
    tiled = small_integers(tuple(np.multiply(shape, repeats)), dtype, seed)
    (y,) = kernels.call(SumCopies("native", repeats), tiled)
    expected = reference.sum_copies(tiled, shape)
    assert_same(y, expected, f"{dtype}{shape} by {repeats}", any_nan=True)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_sums_of_copies_that_fill_a_tile_or_a_few(kernels, dtype):
    for row_bytes, length in itertools.product(range(5000, 50_000, 1500), (1, 6, 250)):
        count = row_bytes // length // np.dtype(dtype).itemsize | 1
        check_sum(kernels, np.dtype(dtype), (3, length), (kernels.pick([1, 1, 3]), count))


@pytest.mark.parametrize("dtype", [np.int8, jnp.float8_e5m2, np.float16])
def test_folds_of_narrow_terms_into_any_number_of_results(kernels, dtype):
    # Around each count at which a thread takes more results, or a block more lanes or passes.
    for edge, offset in itertools.product((6, 8, 48, 192, 256, 384, 768, 1024), (-1, 0, 1)):
        check_sum(kernels, np.dtype(dtype), (1, edge + offset), (1, 7))
    for length, count in itertools.product((1, 2, 3, 8), (2, 16, 48)):
        check_sum(kernels, np.dtype(dtype), (611, length), (7, count))
    assert kernels.platform == "cpu" or "fold_tiles" in {name for name, _ in kernels.reached}


@pytest.mark.parametrize(
    ("shape", "repeats"),
    [
        ((300, 3, 1), (7, 7, 3)),
        ((207, 2, 1), (6, 3, 3)),
        ((900, 2, 1), (2, 3, 7)),
        ((700, 1), (1, 64)),
    ],
)
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_folds_whose_terms_would_share_banks(kernels, dtype, shape, repeats):
    check_sum(kernels, np.dtype(dtype), shape, repeats)


@pytest.mark.parametrize("length", [8192, 8193, 11 * 1024, 11 * 1024 + 1, 17001])
def test_sums_of_two_long_rows_of_bytes(kernels, length):
    check_sum(kernels, np.dtype(jnp.float8_e5m2), (5, length), (1, 2))


@pytest.mark.parametrize(
    ("shape", "repeats"),
    [
        pytest.param((5000, 3), (1, 8), id="a fold"),
        pytest.param((611, 3), (7, 16), id="a fold of several copies"),
        pytest.param((3, 4099), (17, 1), id="accumulators"),
        pytest.param((1, 5), (3001, 67), id="partial sums"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_order_of_additions_does_not_follow_the_buffers_addresses(kernels, dtype, shape, repeats):
    x = kernels.rng.normal(size=np.multiply(shape, repeats)).astype(dtype)
    kernels.cards = itertools.repeat(None)  # It does follow the GPU.
    first, *others = (kernels.call(SumCopies("native", repeats), x)[0] for _ in range(12))
    for result in others:
        assert_same(result, first)


def test_sum_of_copies_matches_exact_sums(kernels):
    for seed in range(160):
        dtype = kernels.pick(SUMMANDS)
        check_sum(kernels, dtype, *draw_repeats(kernels, dtype), seed)
    kernels.assert_reached("sums of copies", BOTH_WIDTHS)
