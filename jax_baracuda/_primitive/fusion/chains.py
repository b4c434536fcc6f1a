"""Replaces the marked instructions of one scheduled computation with kernel calls.

XLA leaves a lone operation as a *chain*: instructions that each read only the one before, and that
nothing else reads. Most chains are one fusion. A sum may be several.

XLA has already decided which values share a buffer: a loop's state from one step to the next, and a
donated argument with a result. So a read may not move later, nor a write earlier, past anything
that could be in the same buffer. The kernels of `flip` and `cast` may get one buffer as both
operand and result.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from jax_baracuda._primitive.fusion import call, hlo, library_fusion, reader
from jax_baracuda._primitive.fusion.call import Kernel
from jax_baracuda._primitive.fusion.expression import Expression
from jax_baracuda._primitive.fusion.hlo import Message
from jax_baracuda._primitive.fusion.walk import Axis, Unreadable

MARK = "jax_baracuda"
_LONGEST_CHAIN = 12
# These name a buffer, and neither read nor write it.
_VIEWS = {"bitcast", "constant", "get-tuple-element", "parameter", "tuple"}

# Finds the kernel, if a mark permits one, that computes an expression along some axes.
Finder = Callable[[str, Expression, Sequence[Axis]], Kernel | None]


class Editor:
    """Makes the swaps in the computation that `scheduled` is the sequence of."""

    def __init__(
        self,
        scheduled: Message,
        computations: Mapping[int, Message],
        find: Finder,
        *,
        shares_buffers: bool,
        least_bytes: int,
    ) -> None:
        self._computation = computation = computations[scheduled.computation_id]
        self._computations, self._find = computations, find
        self._shares_buffers, self._least_bytes = shares_buffers, least_bytes
        self._by_id = {each.id: each for each in computation.instructions}
        self._schedule = scheduled.sequence.instruction_ids
        self._turn = {each: turn for turn, each in enumerate(self._schedule)}
        # An id is the computation's in the high half, and a count in the low half.
        self._new_ids = itertools.count(max(self._by_id) + 1)
        self._users = collections.Counter([computation.root_id])
        for each in computation.instructions:
            self._users.update([*set(each.operand_ids), *each.control_predecessor_ids])
        # What takes the place of each instruction that goes.
        self._parts: dict[int, list[Message]] = {}

    def swap_all(self) -> bool:
        """Returns whether there was anything to swap."""
        for last in reversed(self._schedule):
            if last not in self._parts:
                self._swap_longest_chain(self._by_id[last])
        if not self._parts:
            return False
        now = {ident: self._parts.get(ident, [each]) for ident, each in self._by_id.items()}
        self._schedule[:] = [part.id for ident in self._schedule for part in now[ident]]
        self._computation.instructions.extend(itertools.chain(*now.values()))
        del self._computation.instructions[: len(now)]
        return True

    def _swap_longest_chain(self, last: Message) -> None:
        links = list(itertools.islice(self._links_back_from(last), _LONGEST_CHAIN))[::-1]
        for start in range(len(links)):
            if self._swap(links[start:]):
                return

    def _links_back_from(self, link: Message) -> Iterator[Message]:
        is_shared = False
        while operand := self._only_array_operand(link):
            # A copy is there to keep two buffers apart.
            if link.opcode == "copy" or (is_shared and link.opcode != "bitcast"):
                return
            yield link
            link, is_shared = operand, is_shared or self._users[operand.id] > 1

    def _only_array_operand(self, instruction: Message) -> Message:
        """None if there are several."""
        operands = [self._by_id[each] for each in set(instruction.operand_ids)]
        arrays = [each for each in operands if each.opcode != "constant" or each.shape.dimensions]
        return arrays[0] if len(arrays) == 1 else None

    def _swap(self, links: Sequence[Message]) -> bool:
        # Bitcasts at the ends tell the dtypes. They cost nothing and may have other users, so stay.
        working = [place for place, link in enumerate(links) if link.opcode != "bitcast"]
        marks = sorted({mark for link in links for mark in self._marks(link)})
        if not (working and marks):
            return False
        chain, source = links[working[0] : working[-1] + 1], self._only_array_operand(links[0])
        try:
            function, axes = reader.read_chain(links, source, self._by_id, self._computations)
        except Unreadable:
            return False
        kernel = next(filter(None, (self._find(mark, function, axes) for mark in marks)), None)
        if kernel is None or self._may_overwrite(source, chain):
            return False
        if max(_sizes(source.shape) | _sizes(links[-1].shape)) < self._least_bytes:
            return False
        if library_fusion.can_finish_with(source, function) and self._may_narrow(source, links):
            fused = self._computations[source.called_computation_ids[0]]
            library_fusion.finish_with_rounding(source, fused)
            kernel = None
        self._parts |= {link.id: [] for link in chain}
        self._parts[chain[-1].id] = call.in_place_of(chain, source, kernel, self._new_ids)
        return True

    def _marks(self, instruction: Message) -> Iterator[str]:
        if mark := hlo.attribute(instruction, MARK):
            yield mark
        if instruction.opcode == "fusion":
            for each in self._computations[instruction.called_computation_ids[0]].instructions:
                yield from self._marks(each)

    def _work_from(self, first: Message, last: Message) -> list[Message]:
        """What runs from `first` until just before `last`."""
        between = self._schedule[self._turn[first.id] : self._turn[last.id]]
        return [self._by_id[ident] for ident in between if self._by_id[ident].opcode not in _VIEWS]

    def _may_overwrite(self, source: Message, chain: Sequence[Message]) -> bool:
        """The kernel reads `source` at the chain's end, and XLA may reuse it after the start."""
        others = [each for each in self._work_from(chain[0], chain[-1]) if each not in chain]
        return any(_sizes(source.shape) & _sizes(each.shape) for each in others)

    def _may_narrow(self, source: Message, links: Sequence[Message]) -> bool:
        """Whether `source` itself may write the result of `links`, ahead of their turn."""
        if self._users[source.id] > 1 or len(links) > 1:
            return False
        reads = [ident for each in self._work_from(source, links[0]) for ident in each.operand_ids]
        return not self._shares_buffers or not any(
            _sizes(links[0].shape) & _sizes(self._by_id[ident].shape) for ident in reads
        )


def _sizes(shape: Message) -> set[int]:
    """The bytes of each array in `shape`. Only values of one size are made to share a buffer."""
    if shape.element_type in hlo.DTYPES:
        return {math.prod(shape.dimensions) * hlo.DTYPES[shape.element_type].itemsize}
    return set().union(*map(_sizes, shape.tuple_shapes))
