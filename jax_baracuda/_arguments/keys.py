"""Checks the arrays whose elements are compared or grouped."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jax_baracuda._arguments import extents
from jax_baracuda._arguments.arrays import describe
from jax_baracuda._arguments.integers import check_integer_dtype
from jax_baracuda._arguments.static import MAX_LENGTH, check_axis, check_length
from jax_baracuda._numerics import dtypes


def check_keys(function: str, x: Array, axis: int) -> int:
    """The checks that depend on types alone. Returns `axis` counted from the front."""
    if dtypes.is_prng_key(x.dtype):
        raise TypeError(f"{function}: `x` holds PRNG keys. Compare their jax.random.key_data.")
    return check_axis(function, "x", x, axis)


def check_group_keys(function: str, name: str, keys: Array) -> Array:
    """Returns rows of integers in a dtype that the kernels take."""
    check_integer_dtype(function, name, keys)
    check_axis(function, name, keys, -1)
    return keys if keys.dtype in dtypes.INTEGERS else keys.astype(np.int8)


def check_num_groups(function: str, name: str, value: Any) -> int:
    if type(value) is int and 0 <= value <= MAX_LENGTH:
        return value
    value = check_length(function, name, value)
    if isinstance(value, int) and not 0 <= value <= MAX_LENGTH:
        raise ValueError(f"{function}: `{name}` must be from 0 to 2**31 - 1, got {value}.")
    return value


def count_segments(function: str, ids: Any) -> int:
    """The default of `num_segments`: as many as the largest id needs."""
    if isinstance(ids, jax.core.Tracer):
        raise ValueError(
            f"{function}: `num_segments` is required when `segment_ids` is {describe(ids)}, "
            "because a result's shape must be static. Pass one more than the largest possible id."
        )
    ids = ids if isinstance(ids, Array) else np.asarray(ids)
    check_integer_dtype(function, "segment_ids", ids)
    largest = int(extents.to_host(ids).max()) if ids.size else -1
    if largest >= MAX_LENGTH:
        raise ValueError(
            f"{function}: `segment_ids` holds {largest}, and there can be at most 2**31 - 1 "
            "segments. Pass `num_segments` to drop such ids."
        )
    return max(largest + 1, 0)


def check_segment_ids(function: str, data: Array, ids: Array) -> Array:
    """Checks that there is one id for each slice of `data`, or that `data` broadcasts to them."""
    if dtypes.is_prng_key(data.dtype):
        raise TypeError(
            f"{function}: `data` holds PRNG keys. Get their bits with jax.random.key_data."
        )
    if ids.ndim > 1:
        raise ValueError(
            f"{function}: `segment_ids` must have one axis, got shape {ids.shape}. Flatten it "
            "with those axes of `data`, or use jax.vmap for a batch."
        )
    ids = check_group_keys(function, "segment_ids", ids)
    if data.ndim and data.shape[0] not in (1, ids.size):
        raise ValueError(
            f"{function}: `segment_ids` has shape {ids.shape} and `data` {data.shape}. Pass one id "
            "for each slice along the first axis of `data`."
        )
    return ids
