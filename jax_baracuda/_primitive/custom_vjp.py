"""States a linear operation's backward pass with `jax.custom_vjp`.

Wrapping the public function in `custom_vjp` would forbid `jvp`, `jacfwd` and `linear_transpose`.
Here it is the primitive's transpose rule that calls it, so reverse mode runs the rule and every
other transformation still works.
"""

import abc
import functools
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.interpreters import ad

from jax_baracuda._numerics import dtypes
from jax_baracuda._primitive import sharding
from jax_baracuda._primitive.fusing import FusingOperation
from jax_baracuda._primitive.operation import Linear


class CustomVjp(FusingOperation, Linear):
    """A linear operation with one operand and one result."""

    @abc.abstractmethod
    def backward(self, cotangent: Array) -> Array:
        """The operand's cotangent, given the result's."""

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array]:
        dtype: np.dtype = cotangent.dtype
        # linear_transpose takes integers, and vjp does not. Nor would it take a cotangent that is
        # unreduced where the stand-in for the operand is.
        if not dtypes.is_inexact(dtype) or sharding.reductions(jax.typeof(cotangent)):
            return [self.backward(cotangent)]
        # The forward call's result is unused, so it is never compiled.
        primal = ad.zeros_like_aval(operands[0].aval)
        return list(jax.vjp(functools.partial(_apply, self), primal)[1](cotangent))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _apply(op: CustomVjp, x: Array) -> Array:
    return op(x)[0]


def _forward(op: CustomVjp, x: Array) -> tuple[Array, None]:
    return op(x)[0], None


def _backward(op: CustomVjp, _: None, cotangent: Array) -> tuple[Array]:
    return (op.backward(cotangent),)


_apply.defvjp(_forward, _backward)
