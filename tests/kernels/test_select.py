"""`compress`, its gradient and `true_indices`, on masks and sizes around the edges of the tiles."""

import itertools

import numpy as np
import pytest
import selection_reference
from samples import BOOL, assert_same, random_bits, random_mask

from jax_baracuda._ops.compress import Compress, CompressGrad
from jax_baracuda._ops.true_indices import TrueIndices

WIDTHS = [np.dtype(name) for name in ("uint8", "float16", "float32", "int64", "complex128")]


def draw_size(kernels, where):
    """Below, at and above both the largest count and the length."""
    count, length = int(where.sum(-1).max()), where.shape[-1]
    around = [max(n + step, 0) for n in (count, length) for step in (-1, 0, 0, 1)]
    return kernels.pick([*around, 0, 1, count // 2, kernels.length(length), 2 * length + 5])


def check_slices(kernels, dtype, shape, where, size):
    """Compresses `[rows, N, *F]`, and restores other slices."""
    x, fill = random_bits(shape, dtype), random_bits(kernels.pick([(), shape[:1]]), dtype, seed=2)
    label = f"{x.dtype}{shape}, {where.sum()} of {where.shape} into {size}"
    features = x.ndim - 2

    values, count = kernels.call(Compress("native", features, size), x, where, fill)
    expected = selection_reference.compress(x, where, 1, size, fill)
    assert_same(count, expected[1], f"count of {label}")
    assert_same(values, expected[0], f"values of {label}")

    cotangent = random_bits(values.shape, dtype, seed=3)
    (restored,) = kernels.call(CompressGrad("native", features), cotangent, where)
    assert_same(restored, selection_reference.put_back(cotangent, where, 1), f"gradient, {label}")


def check_drawn(kernels, dtype, shape):
    where = kernels.mask(shape[kernels.chance(0.3) : 2])
    check_slices(kernels, dtype, shape, where, draw_size(kernels, where))


def check_places(kernels, where, size):
    results = kernels.call(TrueIndices("native", size), where)
    expected = selection_reference.true_indices(where, size)
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted, f"{where.sum()} of {where.shape} into {size}")


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
def test_elements_match_numpy(kernels, dtype):
    lengths = [1, 7, 48, 49, 63, 64, 65, 500, 2049, 4097, 15_872, 15_873, 32_752, 32_769, 70_001]
    for length in lengths + [kernels.length(70_000) for _ in range(15)]:
        check_drawn(kernels, dtype, (kernels.pick([1, 3, 30_000 // length + 2]), length))
    where = random_mask((2, 140_001), 0.5)
    check_slices(kernels, dtype, where.shape, where, 70_500)
    kernels.assert_reached("selections")
    kernels.assert_reached("restorations")


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
def test_slices_of_any_width_match_numpy(kernels, dtype):
    widths = [2, 3, 5, 8, 12, 16, 17, 24, 31, 32, 33, 48, 100, 512, 4100, 16_384, 16_400, 70_001]
    for slice_bytes, total in itertools.product(widths, [2**13, 2**19]):
        features = -(-slice_bytes // dtype.itemsize)
        slices = min(total // slice_bytes + 3, 40_000)
        length = kernels.pick([slices, slices // 3, kernels.length(slices)])
        check_drawn(kernels, dtype, (max(slices // length, 1), length, features))
    kernels.assert_reached("selections")
    kernels.assert_reached("restorations")


def test_many_rows_of_a_few_slices(kernels):
    for length, dtype in itertools.product(range(1, 10), [BOOL, *WIDTHS[1:]]):
        features = kernels.pick([(), (), (3,), (2, 2)])
        check_drawn(kernels, dtype, (kernels.pick([300, 2049, 4500]), length, *features))


def test_places_match_numpy(kernels):
    lengths = [*range(1, 10), 48, 49, 64, 2048, 15_872, 15_873, 32_752, 32_753, 32_768, 140_001]
    for length in 2 * lengths + [kernels.length(100_000) for _ in range(40)]:
        where = kernels.mask((kernels.pick([1, 3, 30_000 // length + 2]), length))
        check_places(kernels, where, draw_size(kernels, where))
    kernels.assert_reached("selections")


@pytest.mark.parametrize("kept", [0.001, 0.5])
def test_row_of_more_tiles_than_a_block_looks_back_over(kernels, kept):
    where = random_mask((1, 1_300_001), kept)
    check_slices(kernels, np.uint8, where.shape, where, int(where.sum()) + 3)
    check_places(kernels, where, int(where.sum()) - 3)


def test_kept_slices_that_crowd_into_one_tile(kernels):
    """`size` promises a sparse mask, but some tile keeps all of its slices."""
    for start, features in itertools.product([0, 41_003, 180_000], [(), (5,)]):
        where = np.zeros((2, 200_000), bool)
        where[0, start : start + 20_000] = where[1, start + 1 : start + 20_000] = True
        size = kernels.pick([20_000, 2500])
        check_slices(kernels, np.uint8, where.shape + features, where, size)
        check_places(kernels, where, size)


def test_empty_and_short_rows_are_padded_to_any_size(kernels):
    for length, size in [(0, 0), (0, 5), (0, 70_001), (1, 100_000), (40, 70_001), (40, 0)]:
        where = random_mask((3, length))
        check_slices(kernels, np.float16, (3, length), where, size)
        check_slices(kernels, np.uint8, (3, length, 3), where[0], size)
        check_places(kernels, where, size)
    check_slices(kernels, np.float32, (2, 0, 9000), random_mask((2, 0)), 3)


def test_slices_of_no_bytes_are_still_counted(kernels):
    for length, size in itertools.product([0, 5, 3000, 140_001], [0, 4, 150_000]):
        where = random_mask(kernels.pick([(length,), (2, length)]))
        check_slices(kernels, np.float32, (2, length, 0), where, size)
