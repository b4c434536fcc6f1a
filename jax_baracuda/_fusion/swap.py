"""Replaces marked instructions of a scheduled module with kernel calls.

XLA leaves a lone operation as a *chain*: instructions that each read only the one before, and that
nothing else reads. Most chains are one fusion. A sum may be several.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jax_baracuda._fusion import hlo, reader
from jax_baracuda._fusion.expression import Expression
from jax_baracuda._fusion.hlo import Message
from jax_baracuda._fusion.walk import Axis, Unreadable

MARK = "jax_baracuda"
_LONGEST_CHAIN = 12
_TYPED_FFI = 4
# These name a buffer and write none.
_VIEWS = {"bitcast", "constant", "get-tuple-element", "parameter", "tuple"}


class Kernel(NamedTuple):
    """An FFI call on row-major arrays."""

    target: str
    operand_shape: Sequence[int]
    result_shape: Sequence[int]
    attributes: dict[str, Any]
    workspace_bytes: int | None


# Finds the kernel, if a mark permits one, that computes an expression along some axes.
Finder = Callable[[str, Expression, Sequence[Axis]], Kernel | None]


def swap_kernels_in(serialized: bytes, find: Finder) -> bytes | None:
    """Takes an `HloModuleProto` to the changed one, or to None if nothing was swapped."""
    module = hlo.Module.FromString(serialized)
    # JAX 0.10 forgets the donations of a module that was changed, which could double its memory.
    if jax.__version_info__ < (0, 11) and (module.input_output_alias or module.buffer_donor):
        return None
    computations = {each.id: each for each in module.computations}
    sequences = {each.computation_id: each.sequence for each in module.schedule.sequences}
    entry = module.entry_computation_id
    changed = [
        _Editor(computations[each], sequences[each], computations, find).swap_all()
        for each in _reached(entry, computations, _launches_its_instructions)
    ]
    if not any(changed):
        return None

    # Fusions and their reducers may be shared, so what is still in use has to be found anew.
    used = _reached(entry, computations, lambda _: True)
    for place in reversed(range(len(module.computations))):
        if module.computations[place].id not in used:
            del module.computations[place]
    for place in reversed(range(len(module.schedule.sequences))):
        if module.schedule.sequences[place].computation_id not in used:
            del module.schedule.sequences[place]
    return module.SerializeToString()


def _launches_its_instructions(caller: Message) -> bool:
    """Whether what `caller` calls runs step by step. The CPU makes one kernel of a small loop."""
    is_control_flow = caller.opcode in ("call", "conditional", "while")
    return is_control_flow and hlo.attribute(caller, "xla_cpu_small_call") is None


def _reached(
    entry: int, computations: Mapping[int, Message], follow: Callable[[Message], bool]
) -> set[int]:
    reached, pending = {entry}, [entry]
    while pending:
        for each in computations[pending.pop()].instructions:
            if each.called_computation_ids and follow(each):
                pending += set(each.called_computation_ids) - reached
                reached.update(each.called_computation_ids)
    return reached


class _Editor:
    """Makes the swaps in one computation."""

    def __init__(
        self,
        computation: Message,
        sequence: Message,
        computations: Mapping[int, Message],
        find: Finder,
    ) -> None:
        self._computation, self._sequence = computation, sequence
        self._computations, self._find = computations, find
        self._by_id = {each.id: each for each in computation.instructions}
        self._schedule = list(sequence.instruction_ids)
        self._turn = {each: turn for turn, each in enumerate(self._schedule)}
        # An id is the computation's in the high half, and a count in the low half.
        self._new_ids = itertools.count(max(self._by_id) + 1)
        self._users = collections.Counter([computation.root_id])
        for each in computation.instructions:
            self._users.update({*each.operand_ids})
            self._users.update(each.control_predecessor_ids)

    def swap_all(self) -> bool:
        """Returns whether there was anything to swap."""
        replacements: dict[int, list[Message]] = {}
        for last in reversed(self._schedule):
            if last not in replacements:
                replacements |= self._swap_longest_chain(self._by_id[last])
        if replacements:
            old = list(self._computation.instructions)
            new = [part for each in old for part in replacements.get(each.id, [each])]
            self._computation.ClearField("instructions")
            self._computation.instructions.extend(new)
            self._sequence.instruction_ids[:] = [
                part.id for i in self._schedule for part in replacements.get(i, [self._by_id[i]])
            ]
        return bool(replacements)

    def _swap_longest_chain(self, last: Message) -> dict[int, list[Message]]:
        """What takes the place of each instruction in a chain that ends with `last`."""
        chain = list(itertools.islice(self._links_back_from(last), _LONGEST_CHAIN))[::-1]
        while marks := sorted({mark for link in chain for mark in self._marks(link)}):
            source = self._only_array_operand(chain[0])
            # Bitcasts at the start cost nothing and may have other users, so they stay.
            work = list(itertools.dropwhile(lambda link: link.opcode == "bitcast", chain))
            if not (source and work):
                break
            kernel = self._kernel(source, chain, marks)
            if kernel and not self._may_be_overwritten(source, work):
                return {link.id: [] for link in work} | {last.id: self._call(kernel, source, work)}
            del chain[0]
        return {}

    def _links_back_from(self, link: Message) -> Iterator[Message]:
        is_shared = False
        while operand := self._only_array_operand(link):
            # A copy is there to keep two buffers apart.
            if link.opcode == "copy" or (is_shared and link.opcode != "bitcast"):
                return
            yield link
            link, is_shared = operand, is_shared or self._users[operand.id] > 1

    def _only_array_operand(self, instruction: Message) -> Message | None:
        operands = [self._by_id[each] for each in {*instruction.operand_ids}]
        arrays = [each for each in operands if each.opcode != "constant" or each.shape.dimensions]
        return arrays[0] if len(arrays) == 1 else None

    def _marks(self, instruction: Message) -> Iterator[str]:
        if mark := hlo.attribute(instruction, MARK):
            yield mark
        if instruction.opcode == "fusion":
            for each in self._computations[instruction.called_computation_ids[0]].instructions:
                yield from self._marks(each)

    def _kernel(
        self, source: Message, chain: Sequence[Message], marks: Sequence[str]
    ) -> Kernel | None:
        try:
            values = {source.id: reader.source(source.shape)}
            for link in chain:
                operands = [
                    values.get(each) or reader.read(self._by_id[each], [], self._computations)
                    for each in link.operand_ids
                ]
                values[link.id] = result = reader.read(link, operands, self._computations)
            axes = reader.axes(result, source.shape)
        except Unreadable:
            return None
        kernels = (self._find(mark, result.expression, axes) for mark in marks)
        return next(filter(None, kernels), None)

    def _may_be_overwritten(self, source: Message, chain: Sequence[Message]) -> bool:
        """The kernel reads `source` at the chain's end, and XLA may reuse it after the start."""
        links = {link.id for link in chain}
        between = self._schedule[self._turn[chain[0].id] : self._turn[chain[-1].id]]
        (size,) = _buffer_bytes(source.shape)
        return any(
            size in _buffer_bytes(self._by_id[each].shape)
            for each in between
            if each not in links and self._by_id[each].opcode not in _VIEWS
        )

    def _call(self, kernel: Kernel, source: Message, chain: Sequence[Message]) -> list[Message]:
        """The call, between bitcasts. The last instruction takes over the id of the chain's."""
        last = chain[-1]
        parts: list[Message] = []

        def add(opcode: str, shape: Message, **fields: Any) -> None:
            parts.append(
                hlo.Instruction(
                    name=f"{last.name}.{opcode}.{len(parts)}",
                    opcode=opcode,
                    shape=shape,
                    metadata=last.metadata,
                    id=next(self._new_ids),
                    operand_ids=[parts[-1].id if parts else source.id],
                    **fields,
                )
            )

        add("bitcast", hlo.row_major(hlo.DTYPES[source.shape.element_type], kernel.operand_shape))
        result = shape = hlo.row_major(hlo.DTYPES[last.shape.element_type], kernel.result_shape)
        if kernel.workspace_bytes is not None:
            workspace = hlo.row_major(np.dtype(np.uint8), [kernel.workspace_bytes])
            shape = hlo.Shape(element_type=hlo.TUPLE, tuple_shapes=[result, workspace])
        add(
            "custom-call",
            shape,
            custom_call_target=kernel.target,
            custom_call_api_version=_TYPED_FFI,
            backend_config=_as_mlir(kernel.attributes).encode(),
            control_predecessor_ids=sorted(
                {i for link in chain for i in link.control_predecessor_ids}
            ),
        )
        if kernel.workspace_bytes is not None:
            add("get-tuple-element", result)
        add("bitcast", last.shape)
        parts[-1].id = last.id
        return parts


def _buffer_bytes(shape: Message) -> Iterator[int]:
    if shape.element_type in hlo.DTYPES:
        yield math.prod(shape.dimensions) * hlo.DTYPES[shape.element_type].itemsize
    for each in shape.tuple_shapes:
        yield from _buffer_bytes(each)


def _as_mlir(attributes: dict[str, Any]) -> str:
    def text(value: bool | np.ndarray) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return f"array<i64: {', '.join(map(str, value))}>"

    return "{" + ", ".join(f"{name} = {text(value)}" for name, value in attributes.items()) + "}"
