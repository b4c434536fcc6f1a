"""cast, on lengths around the edges of its vectors and blocks."""

import itertools

import exact_cast
import numpy as np
from samples import NUMBERS, assert_same, edge_values, random_bits

from jax_baracuda._ops.cast import Cast


def test_every_pair_matches_the_oracle(kernels):
    for source, target, saturate in itertools.product(NUMBERS, NUMBERS, [False, True]):
        length = kernels.pick([kernels.length(2**15), 2**14 + 1] * 20 + [2**18])
        x = np.concatenate([edge_values(source), random_bits(length, source, length)])[:length]
        (y,) = kernels.call(Cast("native", target, saturate), x)
        expected = exact_cast.cast(x, target, saturate)
        assert_same(y, expected, f"{source}[{length}] to {target}, {saturate=}", any_nan=True)
    kernels.assert_reached("conversions")
