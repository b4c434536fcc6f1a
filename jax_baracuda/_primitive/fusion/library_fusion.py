"""Lets a cast to bfloat16 join the CPU library's fusion that computes its operand.

On the CPU, XLA hands a reduction or a product, with the arithmetic around it, to the library
YNNPACK. That takes in an `astype`, and skips its rounding if something inside widens the result
again, so `cast`'s form is one that stays outside. Left there, it would double the time of an RMS
norm. Once the fusion can grow no further, it is safe to make the rounding its last step.
"""

import jax.numpy as jnp
import numpy as np

from jax_baracuda._primitive.fusion import expression, hlo
from jax_baracuda._primitive.fusion.expression import Expression
from jax_baracuda._primitive.fusion.hlo import Message

_F32, _BF16 = np.dtype(np.float32), np.dtype(jnp.bfloat16)
_ROUNDING = expression.apply(
    "convert", _BF16, expression.apply("reduce-precision 8 7", _F32, expression.element(_F32))
)


def can_finish_with(fusion: Message, function: Expression) -> bool:
    return function == _ROUNDING and b"__ynn_fusion" in fusion.backend_config


def finish_with_rounding(fusion: Message, computation: Message) -> None:
    """The library may flush subnormals here, but its arithmetic has left none."""
    fusion.shape.element_type = hlo.ELEMENT_TYPES[_BF16]
    rounding = computation.instructions.add(
        name=f"{fusion.name}.rounding",
        opcode="convert",
        shape=fusion.shape,
        id=max(each.id for each in computation.instructions) + 1,
        operand_ids=[computation.root_id],
    )
    computation.root_id = rounding.id
    computation.program_shape.result.CopyFrom(fusion.shape)
