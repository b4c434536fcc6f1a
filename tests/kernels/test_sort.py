"""`unique` of short rows."""

import itertools

import reference
from samples import NUMBERS, assert_same, random_bits, random_runs

from jax_baracuda._ops.unique import Unique


def test_sorted_rows_match_numpy(kernels):
    """Every dtype meets every level of the network, with few values or with many."""
    for seed, (dtype, level) in enumerate(itertools.product(NUMBERS, range(13))):
        longest = min(2**level, 2048 if dtype.itemsize == 8 else 4096)
        length = kernels.pick([longest, longest // 2 + 1, max(longest - 3, 1)])
        shape = (kernels.pick([1, 3, min(9000 // length + 1, 1100)]), length)
        x = kernels.pick([random_bits(shape, dtype, seed), random_runs(shape, dtype, 1, seed)])
        size = kernels.pick([length, length, kernels.length(length), 16384 // shape[0], 0])
        fill, equal_nan = random_bits(kernels.pick([(), shape[:1]]), dtype), kernels.chance(0.5)
        op = Unique("native", size, equal_nan, False, False, False)
        runs = reference.unique(x, size, None, fill, equal_nan)
        for result, expected in zip(kernels.call(op, x, fill), runs[:3], strict=True):
            assert_same(result, expected, f"{dtype}{shape}, {op}")
    kernels.assert_reached("sorts")
