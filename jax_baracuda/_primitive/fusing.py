"""An operation whose default is its XLA form, with the kernel for where XLA leaves that alone."""

import abc
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from jax import Array
from jax.core import ShapedArray

from jax_baracuda._numerics.machine import Machine
from jax_baracuda._primitive.fusion.call import Kernel
from jax_baracuda._primitive.fusion.walk import Axis, Move
from jax_baracuda._primitive.operation import Operation


class FusingOperation(Operation):
    """It has one operand and one result."""

    # What it does along the axes that it acts on.
    move: ClassVar[Move | None]

    @abc.abstractmethod
    def form(self, x: Array, machine: Machine) -> Array:
        """The operation in those functions of `lax` that `fusion.expression` knows.

        XLA's simplifier must leave the arithmetic as it is, or the kernel never takes its place.
        """

    @abc.abstractmethod
    def along(self, axes: Sequence[Axis]) -> tuple[Self, list[int]]:
        """The operation that moves elements along `axes`, and the shape of its operand."""

    def xla(self, *operands: Array) -> list[Array]:
        return [self.form(operands[0], Machine.ANY)]

    def kernel(self, dtype: np.dtype, axes: Sequence[Axis]) -> Kernel | None:
        """The FFI call for a problem as XLA has left it, if that is this operation's kind."""
        if {None, *(axis.move for axis in axes)} != {None, self.move}:
            return None
        op, shape = self.along(axes)
        batch, rows = op.split([ShapedArray(shape, dtype)])
        (row,) = op.result_rows(*rows)
        return Kernel(
            op.target,
            shape,
            [*batch, *row.shape],
            row.dtype,
            op.attributes(),
            op.workspace_bytes(*rows),
        )
