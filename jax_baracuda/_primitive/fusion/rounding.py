"""Drops the guard of a cast to bfloat16 where it has done its job.

On the CPU that cast is a `reduce-precision` and a `convert`, because XLA may skip the second. Once
a `convert` is the last step of a fusion it will run, and rounds by itself. Rounding twice there
would make a training step about 5% slower to compile.
"""

import itertools

import jax.numpy as jnp
import numpy as np

from jax_baracuda._primitive.fusion import hlo
from jax_baracuda._primitive.fusion.chains import MARK
from jax_baracuda._primitive.fusion.hlo import Message

_F32, _BF16 = (hlo.ELEMENT_TYPES[np.dtype(each)] for each in (np.float32, jnp.bfloat16))


def round_once(fused: Message) -> bool:
    """Edits the computation of a fusion, and returns whether there was a guard to drop."""
    instructions = fused.instructions
    place = len(instructions) - 1
    while instructions[place].opcode == "bitcast":
        place -= 1
    if instructions[place].opcode != "convert":
        return False
    # Operands come before their users, so nothing but these can read the guard.
    guard, convert, *_ = steps = instructions[place - 1 :]
    if not (
        guard.opcode == "reduce-precision"
        and (guard.shape.element_type, guard.exponent_bits, guard.mantissa_bits) == (_F32, 8, 7)
        and hlo.attribute(guard, MARK)
        and convert.shape.element_type == _BF16
        and all(each.operand_ids == [before.id] for before, each in itertools.pairwise(steps))
        and steps[-1].id == fused.root_id
    ):
        return False
    convert.operand_ids[:] = guard.operand_ids
    del instructions[place - 1]
    return True
