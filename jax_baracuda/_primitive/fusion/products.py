"""Lets a cast to bfloat16 join a matrix product on a GPU, where `astype` would.

XLA draws an `astype` into the product that it follows, and into the one that it feeds if it reads
an argument that nothing else does, which halves the traffic of a product with few rows. `cast`'s
guard, a `reduce-precision` that changes nothing, would stop that. So before XLA fuses, this pass
turns each guard in such a place into `-0.0 - (-x)`, which also keeps the rounding, and does fuse.
"""

import collections
import itertools
import math
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr

from jax_baracuda._primitive.fusion import hlo
from jax_baracuda._primitive.fusion.chains import MARK
from jax_baracuda._primitive.fusion.hlo import Message

_BF16 = np.dtype(jnp.bfloat16)
# XLA lets what it draws into a product add this much to the result, and no more.
_FREE_BYTES = 1024


def has_guard(form: ClosedJaxpr) -> bool:
    return any(each.primitive is lax.reduce_precision_p for each in form.jaxpr.eqns)


def open_products_to_casts(serialized: bytes, prefix: str) -> bytes | None:
    """Takes an `HloModuleProto` to the changed one, or to None. Our marks start with `prefix`."""
    module = hlo.Module.FromString(serialized)
    if not hlo.may_be_changed(module):
        return None
    changes = [_open_products(each, prefix) for each in module.computations]
    return module.SerializeToString() if any(changes) else None


def _open_products(computation: Message, prefix: str) -> bool:
    guards = [each for each in computation.instructions if _is_guard(each, prefix)]
    if not guards:
        return False
    graph = _Graph(computation)
    new_ids = itertools.count(max(graph.by_id) + 1)
    parts = {each.id: _fusible(each, new_ids) for each in guards if graph.joins_product(each)}
    if parts:
        now = [parts.get(ident, [each]) for ident, each in graph.by_id.items()]
        computation.instructions.extend(itertools.chain(*now))
        del computation.instructions[: len(now)]
    return bool(parts)


def _is_guard(each: Message, prefix: str) -> bool:
    return (
        each.opcode == "reduce-precision"
        and each.shape.element_type == hlo.ELEMENT_TYPES[_BF16]
        and (hlo.attribute(each, MARK) or "").startswith(prefix)
        and (each.exponent_bits, each.mantissa_bits) == (8, 7)
    )


class _Graph:
    def __init__(self, computation: Message) -> None:
        self.by_id = {each.id: each for each in computation.instructions}
        self._users = collections.defaultdict(list)
        for each in self.by_id.values():
            for ident in set(each.operand_ids):
                self._users[ident].append(each)

    def joins_product(self, guard: Message) -> bool:
        sources = list(self._sources(guard))
        if any(each.opcode == "dot" for each in sources):
            return True
        opcodes = [each.opcode for each in sources]
        return opcodes == ["convert", "parameter"] and self._feeds_product(guard)

    def _sources(self, last: Message) -> Iterator[Message]:
        """What has as many elements as `last` and leads only to it, back to any product.

        It stops at a widening, as a product does. A guard opened after one would be drawn into the
        products that it feeds, and make each another kernel to compile.
        """
        pending = [last]
        while pending:
            for ident in set(pending.pop().operand_ids):
                each = self.by_id[ident]
                if len(self._users[ident]) == 1 and _size(each) == _size(last):
                    yield each
                    pending += [each] * (each.opcode != "dot" and not self._widens(each))

    def _widens(self, each: Message) -> bool:
        if each.opcode != "convert":
            return False
        return _bytes(each) - _bytes(self.by_id[each.operand_ids[0]]) > _FREE_BYTES

    def _feeds_product(self, each: Message) -> bool:
        while len(users := self._users[each.id]) == 1:
            if users[0].opcode == "dot" or _size(users[0]) != _size(each):
                return users[0].opcode == "dot"
            each = users[0]
        return False


def _size(each: Message) -> int:
    return math.prod(each.shape.dimensions)


def _bytes(each: Message) -> int:
    dtype = hlo.DTYPES.get(each.shape.element_type)
    return _size(each) * (1 if dtype is None else dtype.itemsize)


def _fusible(guard: Message, new_ids: Iterator[int]) -> list[Message]:
    """The instructions of `-0.0 - (-x)`, of which the last has the guard's id."""

    def part(opcode: str, *operand_ids: int, **fields: object) -> Message:
        like_guard = {"shape": guard.shape, "frontend_attributes": guard.frontend_attributes}
        return hlo.Instruction(
            name=f"{guard.name}.{opcode}",
            opcode=opcode,
            metadata=guard.metadata,
            operand_ids=operand_ids,
            **{"id": next(new_ids)} | like_guard | fields,
        )

    scalar = hlo.row_major(_BF16, [])
    literal = {"shape": scalar, "bfloat16": np.array(-0.0, _BF16).tobytes()}
    zero = part("constant", shape=scalar, literal=literal)
    zeros, negated = part("broadcast", zero.id), part("negate", *guard.operand_ids)
    return [zero, zeros, negated, part("subtract", zeros.id, negated.id, id=guard.id)]
