"""unique_consecutive, on rows and runs around the edges of its tiles."""

import itertools

import numpy as np
import pytest
import reference
from samples import NUMBERS, assert_same, random_bits, random_runs

from jax_baracuda._ops.unique_consecutive import UniqueConsecutive


def check(kernels, x, size, where):
    equal_nan, index, inverse = (kernels.chance(0.5) for _ in range(3))
    fill = random_bits(kernels.pick([(), x.shape[:-1]]), x.dtype)
    op = UniqueConsecutive("native", size, equal_nan, where is not None, index, inverse)
    results = kernels.call(op, x, fill, *([] if where is None else [where]))
    runs = reference.encode(x, size, where, fill, equal_nan)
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
