"""Casts all 2^32 float32 values, and checks them on the device. Run with `--exhaustive`.

A conversion can step only at a value whose low bits are zero. So the oracle gives two answers for
each group of values that share their high bits: one for the first, and one for all the others.

The default fuses with the code that makes and checks the values, so it runs the XLA form.
"""

import exact_cast
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from programs import native_calls
from samples import FLOATS, NUMBERS, assert_same, bits

import jax_baracuda as jb

NARROWER = [(dtype, False) for dtype in NUMBERS if dtype.itemsize < 4]
NARROWER += [(dtype, True) for dtype in FLOATS[:4]]


def with_one_nan(patterns, dtype):
    """Gives all NaNs among the bit patterns of `dtype` the pattern with every bit set."""
    if dtype not in FLOATS:
        return patterns
    last = np.array(448 if dtype == jnp.float8_e4m3fn else np.inf, dtype)
    ones = np.iinfo(patterns.dtype).max
    return patterns | (patterns & (ones >> 1) > bits(last)).astype(patterns.dtype) * ones


@pytest.mark.exhaustive
@pytest.mark.codegen
@pytest.mark.parametrize(("dtype", "saturate"), NARROWER, ids=str)
@pytest.mark.parametrize("implementation", ["native", None], ids=["native", "fused"])
def test_every_float32(platform, device, implementation, dtype, saturate):
    group = 2**8 if dtype in (np.int16, np.uint16) else 2**12
    block = 2**28 if platform == "cuda" else 2**22

    def oracle(patterns):
        results = exact_cast.cast(patterns.view(np.float32), dtype, saturate)
        return with_one_nan(bits(results), dtype)

    @jax.jit
    def any_differs(start, first, others):
        x = (start + lax.iota(np.uint32, block)).view(np.float32).reshape(-1, group)
        results = jb.cast(x, dtype, saturate=saturate, implementation=implementation)
        is_first = lax.broadcasted_iota(np.int32, x.shape, 1) == 0
        expected = jnp.where(is_first, first[:, None], others[:, None])
        return (with_one_nan(results.view(expected.dtype), dtype) ^ expected).max() > 0

    for start in range(0, 2**32, block):
        patterns = np.arange(start, start + block, group, dtype=np.uint32)
        first, others, last = (oracle(patterns + low) for low in (0, 1, group - 1))
        # The oracle is monotonic within a group, so equal ends make it constant between them.
        assert_same(others, last)
        arguments = np.uint32(start), first, others
        if start == 0:
            compiled = any_differs.lower(*arguments).compile()
            assert native_calls(compiled) == ["cast"] * (implementation == "native")
        assert not compiled(*arguments), f"among the {block} values from {start:#x}"
