"""Checks of array arguments, and how a message shows a value."""

import functools
import reprlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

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
