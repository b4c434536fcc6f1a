"""Casts all 2^32 float32 values, and checks them on the device. Run with `--exhaustive`.

A conversion can step only at a value whose low bits are zero. So the oracle gives two answers for
each group of values that share their high bits: one for the first, and one for all the others.
"""

import exact_cast
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from programs import if_native, native_calls
from samples import FLOATS, NUMBERS, bits, is_nan

import jax_baracuda as jb

NARROWER = [(dtype, False) for dtype in NUMBERS if dtype.itemsize < 4]
NARROWER += [(dtype, True) for dtype in FLOATS[:4]]


def expected_bits(patterns, dtype, saturate):
    """The oracle's results, with all NaNs as zero bits, and where those are."""
    results = exact_cast.cast(patterns.view(np.float32), dtype, saturate)
    nan = is_nan(results)
    return np.where(nan, 0, bits(results)), nan


@pytest.mark.exhaustive
@pytest.mark.parametrize(("dtype", "saturate"), NARROWER, ids=str)
def test_every_float32(platform, device, implementation, dtype, saturate):
    group = 2**8 if dtype in (np.int16, np.uint16) else 2**12
    block = 2**28 if platform == "cuda" else 2**22
    unsigned = np.dtype(f"u{dtype.itemsize}")

    @jax.jit
    def count_errors(start, first, others):
        x = (start + lax.iota(np.uint32, block)).view(np.float32).reshape(-1, group)
        results = jb.cast(x, dtype, saturate=saturate, implementation=implementation)
        is_first = lax.broadcasted_iota(np.int32, x.shape, 1) == 0
        wanted, nan = (
            jnp.where(is_first, a[:, None], b[:, None]) for a, b in zip(first, others, strict=True)
        )
        return jnp.where(nan, ~jnp.isnan(results), results.view(unsigned) != wanted).sum()

    for start in range(0, 2**32, block):
        patterns = np.arange(start, start + block, group, dtype=np.uint32)
        first, others, last = (
            expected_bits(patterns + low, dtype, saturate) for low in (0, 1, group - 1)
        )
        # The oracle is monotonic within a group, so equal ends make it constant between them.
        np.testing.assert_array_equal(others, last)
        arguments = np.uint32(start), first, others
        if start == 0:
            compiled = count_errors.lower(*arguments).compile()
            assert native_calls(compiled) == if_native(implementation, "cast")
        assert compiled(*arguments) == 0, f"among the {block} values from {start:#x}"
