"""`unique_consecutive`: the run-length encoder."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_baracuda._arguments import checks
from jax_baracuda._arguments.checks import Implementation
from jax_baracuda._arguments.fill_value import Fill, check_fill, fill_operand
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.ordinals import to_keys
from jax_baracuda._ops import rows as _rows
from jax_baracuda._ops.cast import Cast
from jax_baracuda._ops.runs import Runs
from jax_baracuda._ops.take import Take
from jax_baracuda._primitive import sharding as _sharding
from jax_baracuda._primitive.operation import Operation, zero_tangent


def unique_consecutive(
    x: ArrayLike,
    *,
    size: int | None = None,
    where: ArrayLike | None = None,
    fill_value: ArrayLike = 0,
    equal_nan: bool = False,
    return_index: bool = False,
    return_inverse: bool = False,
    implementation: Implementation = None,
) -> Runs:
    """Run-length encodes the last axis. Unlike PyTorch's, it does not flatten its input.

    Leading axes are independent rows. Runs come in input order, with their true lengths. Floats
    compare as IEEE 754 says: `-0.0` equals `0.0`, and a subnormal is not zero. `values` has the
    derivative of gathering each run's first element.

    Args:
        x: An array of at least one axis, with rows of at most `2**31 - 1` elements.
        size: The static number of slots for each row, by default the row's length. A row with
            more runs keeps the first `size`; compare `num_runs` with `size` to find out.
        where: A boolean mask that broadcasts to `x`. A masked element belongs to no run, and
            ends the run before it.
        fill_value: The scalar in the unused slots of `values`. It may be traced, and has the
            derivative of those slots.
        equal_nan: Lets neighbouring NaNs form one run. Otherwise each is a run of its own.
        return_index: Also finds where each run starts.
        return_inverse: Also finds each element's slot.
        implementation: `"native"`, `"xla"` or `None`, as in `flip`.

    Returns:
        The `Runs` of each row.

    Examples:
        >>> ids = jnp.array([3, 3, 0, 3, 5, 5, 5, 0])
        >>> values, counts, num_runs = jb.unique_consecutive(ids, where=ids != 0, size=4)
        >>> values.tolist(), counts.tolist(), int(num_runs)
        ([3, 3, 5, 0], [2, 1, 3, 0], 3)
    """
    options = size, equal_nan, return_index, return_inverse, implementation
    return find_runs(Encode, x, where, fill_value, options)


def find_runs(encoder: type["Encode"], x: Any, where: Any, fill_value: Any, options: tuple) -> Runs:
    """Checks the arguments and runs `encoder`."""
    try:
        program = _program(encoder, *options)
    except TypeError:  # An option is wrong, or cannot be a key as it is.
        program = None
    if program is None:
        program = _program(encoder, *_check_options(encoder.name, *options))
    x = checks.check_array(encoder.name, "x", x)
    if where is None and type(fill_value) is int and fill_value == 0:
        return Runs(*program(x))
    if where is not None:
        where = checks.check_array(encoder.name, "where", where)
    return Runs(*program(x, where, check_fill(encoder.name, fill_value, x)))


def _check_options(
    function: str, size: Any, equal_nan: Any, index: Any, inverse: Any, implementation: Any
) -> tuple[int | None, bool, bool, bool, Implementation]:
    return (
        checks.check_size(function, size),
        checks.check_flag(function, "equal_nan", equal_nan),
        checks.check_flag(function, "return_index", index),
        checks.check_flag(function, "return_inverse", inverse),
        checks.check_implementation(function, implementation),
    )


@functools.lru_cache(maxsize=4096, typed=True)
def _program(encoder: type["Encode"], *options: Any) -> Callable[..., tuple]:
    """A jitted function for these options, so that they are checked once and not in every call.

    It returns the fields of `Runs` as a tuple, which `jax.jit` builds faster than a dataclass.
    """
    size, equal_nan, index, inverse, implementation = _check_options(encoder.name, *options)
    if size is not options[0]:
        raise TypeError("An object that stands for an integer may stand for another later.")

    def encode(x: Array, where: Array | None = None, fill: Fill = None) -> tuple:
        _sharding.check_reductions(encoder.name, [x] if where is None else [x, where], ())
        where = _check_rows(encoder.name, x, where)
        masks = [] if where is None else [where]
        slots = x.shape[-1] if size is None else size
        op = encoder(implementation, slots, equal_nan, bool(masks), index, inverse)
        results = op(x, fill_operand(fill, x.dtype), *masks)
        if inverse and not index:
            return *results[:3], None, results[3]
        return tuple(results)

    encode.__name__ = encoder.name
    return jax.jit(encode, inline=True)


def _check_rows(function: str, x: Array, where: Array | None) -> Array | None:
    """The checks that depend on types alone. Returns the mask in the shape of `x`."""
    if dtypes.is_key(x.dtype):
        raise TypeError(f"{function}: `x` holds PRNG keys. Compare their jax.random.key_data.")
    if x.ndim == 0:
        raise ValueError(f"{function}: `x` is a scalar, and needs an axis to work on. Use x[None].")
    checks.check_row_length(function, x, -1)
    if where is None:
        return None
    if where.dtype != np.bool_:
        raise TypeError(
            f"{function}: `where` must be boolean, got {where.dtype}. Use `where != 0`."
        )
    lengths = zip(reversed(where.shape), reversed(x.shape), strict=False)
    if where.ndim > x.ndim or any(own not in (1, wanted) for own, wanted in lengths):
        raise ValueError(
            f"{function}: `where` has shape {where.shape}, which does not broadcast to the shape "
            f"of `x`, {x.shape}. Give each of its axes that length or 1."
        )
    return jnp.broadcast_to(where, x.shape)


@dataclasses.dataclass(frozen=True)
class Encode(Operation):
    """Takes `x, fill[, where]` to `values, counts, num_runs[, index][, inverse]`."""

    name = "unique_consecutive"
    target = "jax_baracuda_unique_consecutive_v1"
    shared = (1,)

    size: int
    equal_nan: bool
    masked: bool
    index: bool
    inverse: bool

    def xla(self, *operands: Array) -> list[Array]:
        x, fill, *where = operands
        mask = where[0] if where else jnp.ones(x.shape, bool)
        counts, num_runs, index, inverse = _rows.map_rows(self._find_runs, x.ndim - 1)(x, mask)
        values = _rows.take_bits_or_fill(x, index, fill)
        return [values, counts, num_runs] + [index] * self.index + [inverse] * self.inverse

    def _find_runs(self, x: Array, mask: Array) -> tuple[Array, Array, Array, Array]:
        keys, is_nan = to_keys(x)
        position = _rows.positions(x.size)
        continues = mask & _rows.shift(mask, 1)
        for key in keys:
            continues &= key == _rows.shift(key, 1)
        if is_nan is not None and not self.equal_nan:
            continues &= ~is_nan
        starts, ends = mask & ~continues, mask & ~_rows.shift(continues, -1)
        slot = jnp.where(mask, jnp.minimum(starts.cumsum(dtype=np.int32) - 1, self.size), self.size)

        def collect(chosen: Array, value: Array) -> Array:
            slots = jnp.full(self.size, x.size, np.int32)
            return slots.at[jnp.where(chosen, slot, self.size)].set(value, mode="drop")

        index = collect(starts, position)
        return collect(ends, position + 1) - index, starts.sum(dtype=np.int32), index, slot

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        results = dataclasses.replace(self, index=True)(*primals)
        index = results[3] if self.index else results.pop(3)
        x_dot, fill_dot = ad.instantiate_zeros(tangents[0]), tangents[1]
        (values_dot,) = Take("xla", caller=self.function)(x_dot, index)
        if not isinstance(fill_dot, ad.Zero):
            # The transpose adds up the padding, which would stall in a narrow float.
            wide = dtypes.accumulator(x_dot.dtype)
            padding = _rows.expand(Cast("xla", wide, saturate=False)(fill_dot)[0], index.ndim)
            values_dot = jnp.where(index < x_dot.shape[-1], values_dot.astype(wide), padding)
            values_dot = values_dot.astype(x_dot.dtype)
        return results, [values_dot, *map(zero_tangent, results[1:])]

    def row_ndims(self) -> tuple[int, ...]:
        return (1, 0, 1) if self.masked else (1, 0)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x = rows[0]
        shapes = [(self.size,), ()] + [(self.size,)] * self.index + [x.shape] * self.inverse
        values = ShapedArray((self.size,), x.dtype, x.weak_type)
        return [values, *(ShapedArray(shape, np.int32) for shape in shapes)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.NUMBERS else dtype

    def attributes(self) -> dict[str, Any]:
        return {"equal_nan": self.equal_nan, "index": self.index, "inverse": self.inverse}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # A status word for each tile of a long row. A short row gets none, since on a GPU even the
        # smallest allocation costs an eager call a tenth of its time.
        return 64 * (rows[0].size * rows[0].dtype.itemsize // 16384)
