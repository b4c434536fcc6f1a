import exact_cast
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import Cases
from samples import assert_same

import jax_baracuda as jb

pytestmark = [pytest.mark.codegen, pytest.mark.usefixtures("device")]


def decoded(x, fill_value, **options):
    return jb.repeat_interleave(x, [0, 1], size=2, fill_value=fill_value, **options)[1]


def encoded(x, fill_value, **options):
    return jb.unique_consecutive(x, fill_value=fill_value, **options).values[1]


def sorted_and_encoded(x, fill_value, **options):
    return jb.unique(x, fill_value=fill_value, **options).values[1]


def selected(x, fill_value, **options):
    return jb.compress(x, where=np.array([False, True]), fill_value=fill_value, **options)[0][1]


@pytest.mark.parametrize(
    ("padding", "target"),
    [
        (decoded, "repeat_interleave"),
        (encoded, "unique_consecutive"),
        (sorted_and_encoded, "unique"),
        (selected, "compress"),
    ],
)
def test_fill_value_is_converted_as_by_cast(implementation, padding, target):
    """The NumPy arrays are traced, and the scalars are not."""
    fills = [
        (jnp.bfloat16, 1 + 2**-8 + 2**-40),
        (jnp.bfloat16, np.array(1 + 2**-8 + 2**-40)),
        (np.float32, -0.0),
        (np.uint64, 2**64 - 1),
        (np.int8, np.array(-3e9)),
    ]
    with Cases(implementation, target) as cases:
        for dtype, fill in fills:
            cases.add(exact_cast.cast(fill, dtype), padding, np.ones(2, dtype), fill)


def test_concrete_fill_value_may_be_any_scalar():
    fills = {
        np.float16: [np.nan, -np.inf, 1e9, 1e-7, True, 2049, np.float32(0.1), np.uint32(2**32 - 1)],
        np.float32: [1e-40, np.int64(2**24 + 1), jnp.array(0.1, jnp.bfloat16)],
        np.uint32: [2**32 - 1, 7.0, np.float16(3), jnp.array(5)],
        bool: [True, 1, 0.0],
    }
    with Cases(None, "unique_consecutive", any_nan=True) as cases:
        for dtype, values in fills.items():
            for fill in values:
                cases.add(exact_cast.cast(fill, dtype), encoded, np.ones(2, dtype), fill)


def test_eager_calls_tell_fill_values_apart_that_compare_equal():
    x = jnp.ones(2)
    for fill in (0.0, -0.0, 0):
        assert_same(encoded(x, fill), np.float32(fill))


def test_fill_value_accepted_with_64_bit_types_is_refused_without():
    x = jnp.ones(2, np.float32)
    with jax.enable_x64(True):
        assert encoded(x, 2**40 + 1) == 2.0**40
    with pytest.raises(ValueError, match="jax_enable_x64"):
        encoded(x, 2**40 + 1)
