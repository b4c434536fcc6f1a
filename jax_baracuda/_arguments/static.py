"""Checks of the static arguments: flags, integers, sizes and axes.

These run on every eager call, so the common case of each returns first.
"""

import operator
from typing import Any, Literal

import jax
import numpy as np
from jax import Array

from jax_baracuda._arguments.arrays import check_intact, describe

Implementation = Literal["native", "xla"] | None

# Counts, positions and slots are int32.
MAX_LENGTH = 2**31 - 1


def is_sequence(function: str, name: str, value: Any) -> bool:
    """Whether an argument that takes one integer or several has been given several."""
    if isinstance(value, (tuple, list, range)):
        return True
    if type(value) is int:
        return False
    check_intact(function, name, value)
    return getattr(value, "ndim", 0) == 1


def check_flag(function: str, name: str, value: object) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    raise TypeError(f"{function}: `{name}` must be a static True or False, got {describe(value)}.")


def check_implementation(function: str, value: Any) -> Implementation:
    if value is None or (isinstance(value, str) and value in ("native", "xla")):
        return value  # type: ignore[return-value]
    raise ValueError(
        f'{function}: `implementation` must be None, "native" or "xla", got {describe(value)}.'
    )


def check_integer(function: str, name: str, value: Any, expected: str = "an integer") -> int:
    """Returns `value` as a Python integer, which it must be at trace time."""
    if type(value) is int:
        return value
    check_intact(function, name, value)
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{function}: `{name}` must be static, got {describe(value)}. Pass Python integers, "
            "and under jax.jit name the argument in static_argnames."
        )
    if not isinstance(value, bool | np.bool_):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{function}: `{name}` must be {expected}, got {describe(value)}.")


def check_length(function: str, name: str, value: Any, expected: str = "an integer") -> Any:
    """Like `check_integer`, and lets the symbolic dimensions of `jax.export` through."""
    if type(value) is int or jax.export.is_symbolic_dim(value):
        return value
    return check_integer(function, name, value, expected)


def check_size(function: str, size: Any) -> int | None:
    if size is None or (type(size) is int and 0 <= size <= MAX_LENGTH):
        return size
    size = check_length(function, "size", size, "an integer or None")
    if isinstance(size, int) and not 0 <= size <= MAX_LENGTH:
        raise ValueError(f"{function}: `size` must be from 0 to 2**31 - 1, got {size}.")
    return size


def check_row_length(function: str, x: Array, axis: int, name: str = "x") -> None:
    if isinstance(x.shape[axis], int) and x.shape[axis] > MAX_LENGTH:
        raise ValueError(
            f"{function}: `{name}` has {x.shape[axis]} elements along the axis worked on, and "
            "int32 positions reach 2**31 - 1. Reshape it into shorter rows."
        )


def check_axis(function: str, name: str, x: Array, axis: int) -> int:
    """Checks that `x` has `axis`, and that int32 can index it. Returns it from the front."""
    if x.ndim == 0:
        raise ValueError(
            f"{function}: `{name}` is a scalar, and needs an axis to work on. Use {name}[None]."
        )
    axis = x.ndim + axis_from_end(function, axis, x.ndim)
    check_row_length(function, x, axis, name)
    return axis


def axis_from_end(function: str, axis: int, ndim: int) -> int:
    """Returns `axis` as a negative number, which stays right when `vmap` adds axes in front."""
    if not -ndim <= axis < ndim:
        remedy = f"Use an axis from {-ndim} to {ndim - 1}" if ndim else "Use axis=None"
        raise ValueError(
            f"{function}: `axis` {axis} is out of range for an array of rank {ndim}. {remedy}."
        )
    return axis if axis < 0 else axis - ndim
