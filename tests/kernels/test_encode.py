"""unique_consecutive, on rows and runs around the edges of its tiles."""

import itertools

import numpy as np
import pytest
import reference
from samples import NUMBERS, assert_same, random_bits, random_runs

from jax_baracuda._ops.unique_consecutive import UniqueConsecutive


def check(kernels, x, size, where):
    """`x` is `[rows, N]`, or `[rows, N, K]` if its keys have parts."""
    equal_nan, index, inverse = (kernels.chance(0.5) for _ in range(3))
    fill = random_bits(kernels.pick([(), x.shape[:1]]), x.dtype)
    masked = where is not None
    op = UniqueConsecutive("native", size, equal_nan, masked, index, inverse, x.ndim == 3)
    results = kernels.call(op, x, fill, *[where] * masked)
    runs = reference.encode(x, size, where, fill, equal_nan, axis=1)
    names = ["values", "counts", "num_runs"] + ["index"] * index + ["inverse"] * inverse
    for name, result in zip(names, results, strict=True):
        assert_same(result, getattr(runs, name), f"{name} of {x.dtype}{x.shape}, {op}")


def draw_mask(kernels, shape, seed):
    """Stretches of any length, so that whole tiles may be masked."""
    lengths = kernels.pick([1, 3, 100, 30_000])
    return random_runs(shape, bool, lengths, seed + 1)


@pytest.mark.parametrize("masked", [False, True])
def test_runs_match_numpy(kernels, masked):
    for seed in range(150):
        dtype = kernels.pick(NUMBERS)
        elements = kernels.pick([2**10, 2**16, 2**17, 2**18]) // dtype.itemsize
        length = kernels.pick([kernels.length(elements), elements + kernels.pick([-1, 0, 1, 77])])
        shape = (kernels.pick([1, 3, max(elements // length, 2)]), length)
        mean = kernels.pick([1, 1, 2, 8, 300, 20_000, 10**9])
        x = random_runs(shape, dtype, mean, seed)
        if mean == 1 and kernels.chance(0.5):
            x = random_bits(shape, dtype, seed)
        size = kernels.pick([length, length // mean, kernels.length(length), 3 * length + 5, 0])
        check(kernels, x, size, draw_mask(kernels, shape, seed) if masked else None)
    kernels.assert_reached("encodings")


@pytest.mark.parametrize("mean", [2, 100_000])
def test_row_of_more_tiles_than_a_block_looks_back_over(kernels, mean):
    x = random_runs((1, 1_300_001), np.int64, mean)
    check(kernels, x, 700_000, None)


def test_empty_and_short_rows_are_padded_to_any_size(kernels):
    for length, size in [(0, 0), (0, 5), (1, 100_000), (40, 70_001)]:
        check(kernels, random_runs((3, length), np.float16), size, None)


@pytest.mark.parametrize("masked", [False, True])
def test_many_rows_of_a_few_elements(kernels, masked):
    for seed, (length, dtype) in enumerate(itertools.product(range(1, 19), NUMBERS[::2])):
        x = random_runs((kernels.pick([1, 513, 1500]), length), dtype, 2, seed)
        size = kernels.pick([length, length, 0, 1, length // 2, 64, 65])
        check(kernels, x, size, random_runs(x.shape, bool, 2, seed + 1) if masked else None)
    kernels.assert_reached("short encodings")


def draw_parts(kernels, shape, dtype, mean, seed):
    """Runs of about `mean` keys. Each part has runs of its own, so most heads differ in one."""
    *rows, parts = shape
    return np.stack([random_runs(rows, dtype, mean * parts, seed + k) for k in range(parts)], -1)


@pytest.mark.parametrize("masked", [False, True])
def test_runs_of_keys_with_parts_match_numpy(kernels, masked):
    problems = [(dtype, n) for dtype in NUMBERS for n in range(2, 16 // dtype.itemsize + 1)]
    for seed, (dtype, parts) in enumerate(problems):
        length = kernels.pick([kernels.length(9), kernels.length(4096), 4096, 4097, 9001])
        shape = (kernels.pick([1, 2, 3000 // length + 1]), length)
        mean = kernels.pick([1, 1, 3, 50, 10**9])
        x = draw_parts(kernels, (*shape, parts), dtype, mean, 16 * seed)
        size = kernels.pick([length, length // mean, kernels.length(length), 2 * length + 5, 0])
        check(kernels, x, size, kernels.mask(shape) if masked else None)
    kernels.assert_reached("encodings of parts")


@pytest.mark.parametrize("mean", [2, 30_000])
def test_keys_with_parts_in_rows_of_many_tiles(kernels, mean):
    for dtype, shape in [(np.float16, (2, 70_001, 3)), (np.int64, (1, 150_000, 2))]:
        x, size = draw_parts(kernels, shape, dtype, mean, 0), kernels.pick([100, shape[1] + 9])
        check(kernels, x, size, kernels.pick([None, draw_mask(kernels, shape[:2], 0)]))


@pytest.mark.parametrize(("dtype", "parts"), [("i1", 2), ("u1", 8), ("i2", 2), ("i4", 2)])
def test_integer_parts_that_fill_a_word_are_each_padded(kernels, dtype, parts):
    for shape in [(50, 30), (2, 20_001)] * 4:
        x = draw_parts(kernels, (*shape, parts), np.dtype(dtype), 3, 0)
        check(kernels, x, shape[1] + 5, kernels.pick([None, kernels.mask(shape)]))


def test_empty_and_short_rows_of_keys_with_parts_are_padded_to_any_size(kernels):
    for length, size in [(0, 0), (0, 5), (1, 100_000), (40, 70_001)]:
        check(kernels, random_runs((3, length, 3), np.float16), size, None)
