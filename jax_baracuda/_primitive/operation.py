"""The description of an operation, from which `rules.with_primitive` makes a JAX primitive.

An operation acts on the trailing axes of its operands, the *row*. Whatever comes before the row
is the *batch*, which is the same for all operands and results, except that a *shared* operand may
have none. No parameter mentions the batch, so one rule each serves `vmap` and sharding.
"""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad

from jax_baracuda._arguments.static import Implementation
from jax_baracuda._primitive import sharding

# Past this XLA's own size arithmetic overflows, which ends the process.
_MAX_BYTES = 2**60


@dataclasses.dataclass(frozen=True)
class Operation(abc.ABC):
    """An operation with its static parameters. Calling it applies it to arrays."""

    # Names the primitive.
    name: ClassVar[str]
    # Exported programs store the target with its operands, results and attributes: once it is
    # released, a change to any of them needs a new version.
    target: ClassVar[str]
    # The positions of the operands, if it has so many, that may lack the batch axes.
    shared: ClassVar[tuple[int, ...]] = ()
    # Which of the sharding marks "reduced" and "unreduced" its first operand may pass on.
    carries: ClassVar[tuple[str, ...]] = ()
    primitive: ClassVar[Primitive]

    implementation: Implementation
    # The public function that errors name, if it is not `name`.
    caller: str | None = dataclasses.field(default=None, kw_only=True)

    @property
    def function(self) -> str:
        return self.caller or self.name

    @abc.abstractmethod
    def row_ndims(self) -> tuple[int, ...]:
        """The rank of each operand's row."""

    @abc.abstractmethod
    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        """The row of each result, given those of the operands."""

    @abc.abstractmethod
    def xla(self, *operands: Array) -> Sequence[Array]:
        """The operation in plain JAX."""

    @abc.abstractmethod
    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        """The results and their tangents, if an operand is inexact. `Linear` has one."""

    @abc.abstractmethod
    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        """The dtype that rules the native kernels out for a first operand of `dtype`, if any."""

    def unsupported_shape(self, row: ShapedArray) -> str | None:
        """What in the shape of the first operand's row rules them out, if anything, in words."""
        return None

    def changes_nothing(self, dtype: np.dtype) -> bool:
        """Whether the XLA form is no work at all, where a kernel would copy."""
        return False

    def carried_axes(self) -> Sequence[int]:
        """The row axes, counted from the end, whose explicit sharding the result keeps."""
        return ()

    def attributes(self) -> dict[str, Any]:
        """The attributes of the FFI call."""
        return {}

    def aliases(self) -> dict[int, int]:
        """Maps each operand whose buffer a result may take to that result."""
        return {}

    def workspace_bytes(self, *rows: ShapedArray) -> int | None:
        """The scratch memory for one row, or None if the target has no workspace.

        Exported programs store it, so it is a generous formula that holds for symbolic sizes,
        and the planner fits whatever it is given.
        """
        return None

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        """The cotangent of each operand that is an `ad.UndefinedPrimal`."""
        raise TypeError(f"{self.name} is not linear and has no transpose. Use jax.vjp instead.")

    def __call__(self, *operands: Array) -> list[Array]:
        sharding.check_reductions(self.function, operands, self.carries)
        batch_ndim = operands[0].ndim - self.row_ndims()[0]
        aligned = sharding.align(self.function, operands, self.row_ndims(), batch_ndim)
        if jax.typeof(aligned[0]).sharding.spec.unreduced:
            results = self.result_types(*map(jax.typeof, aligned))
            return sharding.on_each_term(self, aligned, results)
        return self.primitive.bind(*aligned, op=self)

    def split(self, avals: Sequence[Any]) -> tuple[tuple[int, ...], list[ShapedArray]]:
        """The batch's shape and the operands' rows."""
        rows = [
            ShapedArray(aval.shape[aval.ndim - ndim :], aval.dtype, aval.weak_type)
            for aval, ndim in zip(avals, self.row_ndims(), strict=True)
        ]
        return avals[0].shape[: avals[0].ndim - rows[0].ndim], rows

    def result_types(self, *avals: ShapedArray) -> list[ShapedArray]:
        batch, rows = self.split(avals)
        sharding.check_rows(self.function, avals, self.row_ndims(), self.carried_axes())
        results = []
        for row in self.result_rows(*rows):
            shape = (*batch, *row.shape)
            lengths = [length for length in shape if isinstance(length, int) and length]
            if math.prod(lengths) * row.dtype.itemsize > _MAX_BYTES:
                raise ValueError(
                    f"{self.function}: the result would be {row.dtype}{list(shape)}, which is too "
                    "large to index. Ask for fewer repeats or a smaller size."
                )
            placed = sharding.of_result(avals[0], len(batch), row.ndim, self.carried_axes())
            results.append(avals[0].update(shape, row.dtype, row.weak_type, sharding=placed))
        return results


class Linear(Operation):
    """An operation that is linear in its inexact operands together."""

    @abc.abstractmethod
    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]: ...

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        linear = [
            primal if tangent.dtype == jax.dtypes.float0 else tangent
            for primal, tangent in zip(primals, map(ad.instantiate_zeros, tangents), strict=True)
        ]
        return self(*primals), self(*linear)


class Composite(Operation):
    """An operation that has no kernel of its own, and that other operations carry out.

    Which ones is settled while lowering, when the platform is known.
    """

    @abc.abstractmethod
    def steps(self, platform: str, *operands: Array) -> Sequence[Array]:
        """The results, from operations that each choose between their kernel and their XLA form."""


@dataclasses.dataclass(frozen=True)
class OnIntegers(Operation):
    """Takes so many rows of integers to others, and by default has no kernel."""

    operands: int

    def row_ndims(self) -> tuple[int, ...]:
        return (1,) * self.operands

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        results = self(*primals)
        return results, list(map(zero_tangent, results))

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return dtype


def zero_tangent(primal: Array) -> ad.Zero:
    return ad.Zero(jax.typeof(primal).to_tangent_aval())
