"""Checks of the arguments that several public functions share.

These run on every eager call, so the common case of each returns first.
"""

import functools
import operator
import reprlib
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Implementation = Literal["native", "xla"] | None

# Counts, positions and slots are int32.
MAX_LENGTH = 2**31 - 1

# The classes of concrete JAX arrays, which have no public names, as `check_array` meets them. This
# is ten times as quick to ask as `isinstance(value, Array)`.
_array_types: set[type] = set()


def describe(value: object) -> str:
    """A short rendering of an argument for an error message."""
    if isinstance(value, jax.core.Tracer):
        return f"a traced {value.dtype}{list(value.shape)}"
    if isinstance(value, Array | np.ndarray):
        return f"an array {value.dtype}{list(value.shape)}"
    if isinstance(value, jax.Ref):
        return "a Ref"
    return reprlib.repr(value)


def check_array(function: str, name: str, value: Any) -> Any:
    """Returns `value` in a form that `jax.jit` takes without changing an integer."""
    if type(value) in _array_types and not value.is_deleted():
        return value
    check_intact(function, name, value)
    if isinstance(value, Array):
        if not isinstance(value, jax.core.Tracer):
            _array_types.add(type(value))
        return value
    if isinstance(value, (np.ndarray, np.generic)):
        dtype = value.dtype
        if not _is_jax_dtype(dtype):
            raise TypeError(
                f"{function}: `{name}` must hold numbers or booleans of a dtype that JAX has, got "
                f"{dtype}. Convert it with astype."
            )
        if dtype.kind in "iu" and dtype.itemsize == 8 and value.size and not jax.enable_x64.value:
            for extreme in (value.min(), value.max()):
                _check_narrowing(function, name, int(extreme), signed=dtype.kind == "i")
    elif isinstance(value, int):
        _check_narrowing(function, name, value, signed=True)
    elif jax.export.is_symbolic_dim(value):
        return jnp.asarray(value)
    elif hasattr(value, "__jax_array__"):
        return value.__jax_array__()
    elif not isinstance(value, (float, complex)):
        raise TypeError(
            f"{function}: `{name}` must be a JAX or NumPy array or a scalar, got "
            f"{describe(value)}. Convert it with jnp.asarray."
        )
    return value


def check_intact(function: str, name: str, value: Any) -> None:
    """Refuses what looks like an array, and has no plain values to read."""
    if isinstance(value, np.ma.MaskedArray):
        fault = "a masked array, whose mask JAX would ignore. Pass its filled(value)"
    elif isinstance(value, jax.Ref):
        fault = "a Ref. Read it with ref[...]"
    elif isinstance(value, jax.ShapeDtypeStruct):
        fault = f"{value}, which holds no values. Pass the values, or trace with jax.eval_shape"
    elif isinstance(value, Array) and not isinstance(value, jax.core.Tracer) and value.is_deleted():
        fault = "an array that was deleted or donated. Use the result that took its place"
    else:
        return
    raise TypeError(f"{function}: `{name}` is {fault}.")


def is_sequence(function: str, name: str, value: Any) -> bool:
    """Whether an argument that takes one integer or several has been given several."""
    if isinstance(value, (tuple, list, range)):
        return True
    if type(value) is int:
        return False
    check_intact(function, name, value)
    return getattr(value, "ndim", 0) == 1


@functools.cache
def _is_jax_dtype(dtype: np.dtype) -> bool:
    try:
        jax.typeof(np.empty((), dtype))
    except TypeError:
        return False
    return dtype != jax.dtypes.float0


def _check_narrowing(function: str, name: str, value: int, signed: bool) -> None:
    width = 64 if jax.enable_x64.value else 32
    least = -(1 << width - 1) if signed else 0
    if not least <= value < least + (1 << width):
        remedy = "Use smaller values" if width == 64 else "Turn on jax_enable_x64"
        raise ValueError(
            f"{function}: `{name}` holds {value}, which does not fit in "
            f"{'int' if signed else 'uint'}{width}. {remedy}."
        )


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


def check_row_length(function: str, x: Array, axis: int) -> None:
    if isinstance(x.shape[axis], int) and x.shape[axis] > MAX_LENGTH:
        raise ValueError(
            f"{function}: `x` has {x.shape[axis]} elements along the axis worked on, and int32 "
            "positions reach 2**31 - 1. Reshape it into shorter rows."
        )


def axis_from_end(function: str, axis: int, ndim: int) -> int:
    """Returns `axis` as a negative number, which stays right when `vmap` adds axes in front."""
    if not -ndim <= axis < ndim:
        remedy = f"Use an axis from {-ndim} to {ndim - 1}" if ndim else "Use axis=None"
        raise ValueError(
            f"{function}: `axis` {axis} is out of range for an array of rank {ndim}. {remedy}."
        )
    return axis if axis < 0 else axis - ndim
