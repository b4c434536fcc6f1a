"""`repeat` and `tile`: whole copies of an array, and the sum of copies that is their gradient."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.arrays import check_array, describe
from jax_baracuda._arguments.static import (
    Implementation,
    check_implementation,
    check_length,
    is_sequence,
)
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import convert
from jax_baracuda._numerics.machine import Machine
from jax_baracuda._primitive.custom_vjp import CustomVjp
from jax_baracuda._primitive.fusion.walk import Axis
from jax_baracuda._primitive.rules import with_primitive


def repeat(x: ArrayLike, repeats: Sequence[int], *, implementation: Implementation = None) -> Array:
    """Lays copies of an array side by side, as `torch.Tensor.repeat` and `jnp.tile` do.

    This is not `jnp.repeat`, which repeats each element: for that, use `repeat_interleave`.

    The gradient adds the copies in a fixed order, in float32 or wider, and rounds once.

    Args:
        x: An array of any dtype. Those of a whole number of bytes have native kernels.
        repeats: A tuple or list with the number of copies along each axis, zero allowed. The
            shorter of `repeats` and `x.shape` gains leading ones.
        implementation: `"native"`, `"xla"` or `None`, as in `flip`.

    Returns:
        An array whose axis `d` has length `x.shape[d] * repeats[d]`.

    Examples:
        >>> jb.repeat(jnp.array([1, 2]), (2, 3))
        Array([[1, 2, 1, 2, 1, 2],
               [1, 2, 1, 2, 1, 2]], dtype=int32)
    """
    if not isinstance(repeats, tuple | list):
        raise ValueError(
            "repeat: `repeats` must be a tuple or list with one count for each axis, got "
            f"{describe(repeats)}. To lay n copies of x side by side use "
            "repeat(x, (n,)) or tile(x, n); to repeat each element as jnp.repeat does, use "
            "repeat_interleave(x, n)."
        )
    return _check_and_repeat("repeat", "repeats", x, repeats, implementation)


def tile(
    x: ArrayLike, reps: ArrayLike | Sequence[int], *, implementation: Implementation = None
) -> Array:
    """`repeat` under NumPy's name, which also takes an integer or a concrete array as `reps`.

    Args:
        x: An array of any dtype.
        reps: The number of copies along each axis; an integer applies to the last.
        implementation: `"native"`, `"xla"` or `None`, as in `flip`.

    Returns:
        What `jnp.tile(x, reps)` returns.

    Examples:
        >>> jb.tile(jnp.array([1, 2]), 2)
        Array([1, 2, 1, 2], dtype=int32)
    """
    repeats = reps if is_sequence("tile", "reps", reps) else [reps]
    return _check_and_repeat("tile", "reps", x, repeats, implementation)


def _check_and_repeat(function: str, name: str, x: Any, repeats: Any, implementation: Any) -> Array:
    expected = "a sequence of integers"
    return _repeat(
        check_array(function, "x", x),
        tuple([check_length(function, name, count, expected) for count in repeats]),
        check_implementation(function, implementation),
        (function, name),
    )


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _repeat(
    x: Array, repeats: tuple[int, ...], implementation: Implementation, names: tuple[str, str]
) -> Array:
    function, name = names
    if any(isinstance(count, int) and count < 0 for count in repeats):
        raise ValueError(f"{function}: `{name}` must be zero or more, got {repeats}.")
    x = lax.expand_dims(x, range(max(len(repeats) - x.ndim, 0)))
    # Leading axes with one copy are batch axes, which can stay sharded.
    repeats = tuple(itertools.dropwhile(lambda count: count == 1, repeats))

    def repeat_data(data: Array, hidden: int) -> Array:
        return Repeat(implementation, repeats + (1,) * hidden, caller=function)(data)[0]

    return dtypes.through_prng_key_data(repeat_data, x)


@dataclasses.dataclass(frozen=True)
class _Copies(CustomVjp):
    """What `Repeat` and its transpose have in common. `repeats` describes the trailing axes."""

    carries = ("reduced", "unreduced")

    repeats: tuple[int, ...]

    def row_ndims(self) -> tuple[int, ...]:
        return (len(self.repeats),)

    def carried_axes(self) -> Sequence[int]:
        return [axis for axis in range(-len(self.repeats), 0) if self.repeats[axis] == 1]

    def along(self, axes: Sequence[Axis]) -> tuple[Self, list[int]]:
        # An axis of the kernel's is some copies, and then what is copied.
        repeats, shape = [1], [1]
        for length, move in axes:
            if move:
                repeats.append(length)
                shape.append(length if move == "summed" else 1)
            else:
                shape[-1] *= length
        return dataclasses.replace(self, repeats=tuple(repeats)), shape

    def _with_copies_apart(self, batch: tuple[int, ...], row: ShapedArray) -> tuple[int, ...]:
        """The shape that has an axis for the copies before each axis of one copy's `row`."""
        return (*batch, *itertools.chain(*zip(self.repeats, row.shape, strict=True)))


@with_primitive
class Repeat(_Copies):
    """The handler reads the repeats off the shapes, so the call has no attributes."""

    name = "repeat"
    target = "jax_baracuda_repeat_v1"
    move = "repeated"

    def form(self, x: Array, machine: Machine) -> Array:
        batch, rows = self.split([jax.typeof(x)])
        apart = self._with_copies_apart(batch, rows[0])
        places = [*range(len(batch)), *range(len(batch) + 1, len(apart), 2)]

        def lay_copies(x: Array) -> Array:
            copies = lax.broadcast_in_dim(x, apart, places)
            return lax.reshape(copies, batch + self.result_rows(*rows)[0].shape)

        return machine.move(lay_copies, x)

    def backward(self, cotangent: Array) -> Array:
        return SumCopies(self.implementation, self.repeats)(cotangent)[0]

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        (row,) = rows
        shape = [n * count for n, count in zip(row.shape, self.repeats, strict=True)]
        return [ShapedArray(shape, row.dtype, row.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtypes.has_whole_bytes(dtype) else dtype


@with_primitive
class SumCopies(_Copies):
    """Adds up the copies that `Repeat` made."""

    name = "repeat_grad"
    target = "jax_baracuda_repeat_grad_v1"
    move = "summed"

    def form(self, x: Array, machine: Machine) -> Array:
        batch, rows = self.split([jax.typeof(x)])
        copies = lax.reshape(x, self._with_copies_apart(batch, self.result_rows(*rows)[0]))
        terms = lax.convert_element_type(copies, dtypes.accumulator(x.dtype))
        total = lax.reduce_sum(terms, range(len(batch), copies.ndim, 2))
        return convert(total, x.dtype, saturate=False, machine=machine)

    def backward(self, cotangent: Array) -> Array:
        return Repeat(self.implementation, self.repeats)(cotangent)[0]

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        (row,) = rows
        shape = [n // count for n, count in zip(row.shape, self.repeats, strict=True)]
        return [ShapedArray(shape, row.dtype, row.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.SUMMANDS else dtype

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # Partial sums, up to 2% of the operand, let many blocks share a small result.
        (row,) = self.result_rows(*rows)
        width = max(dtypes.accumulator(row.dtype).itemsize, 4)
        partials = math.prod(self.repeats) * row.dtype.itemsize // (50 * width)
        return jax.core.min_dim(partials, 4096) * row.size * width
