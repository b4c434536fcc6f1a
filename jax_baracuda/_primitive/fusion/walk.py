"""Where each element of an array comes from in the memory of one source array.

A walk is a nest of loops, outermost first, that visits the source in the row-major order of the
array. Each loop is a `Step`. For a source of 2 by 3:

    the source itself         (6, 1)
    its rows reversed         (2, 3), (3, -1)
    each row laid twice       (2, 3), (2, 0), (3, 1)
    the sum of its two rows   (3, 1)

A negative stride runs through its loop backward, and what no loop visits has been summed over.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple


class Unreadable(Exception):
    """The instructions do something that no kernel does."""


class Step(NamedTuple):
    length: int
    # None for the terms of an unfinished sum, which may be partial sums or zeros.
    stride: int | None


Walk = tuple[Step, ...]
Move = Literal["reversed", "repeated", "summed"]


class Axis(NamedTuple):
    """An axis of the problem as a kernel sees it, and what happens along it, if anything."""

    length: int
    move: Move | None


def _times(stride: int | None, factor: int) -> int | None:
    return None if stride is None else stride * factor


def join(parts: Iterable[Iterable[Step]]) -> Walk:
    """The walk with these loops, in the one form that equal walks share."""
    steps: list[Step] = []
    for length, stride in itertools.chain(*parts):
        if steps and steps[-1].stride == _times(stride, length):
            length *= steps.pop().length
        if length > 1:
            steps.append(Step(length, stride))
    return tuple(steps)


def split(walk: Walk, lengths: Sequence[int]) -> list[list[Step]]:
    """The loops of each axis of an array with these `lengths`."""
    pending = list(reversed(walk))
    parts: list[list[Step]] = [[] for _ in lengths]
    for part, wanted in zip(parts, lengths, strict=True):
        while wanted > 1:
            length, stride = pending.pop()
            if length > wanted and length % wanted == 0:
                pending.append(Step(length // wanted, stride))
                length, stride = wanted, _times(stride, length // wanted)
            if wanted % length:
                raise Unreadable
            part.append(Step(length, stride))
            wanted //= length
    return parts


def transpose(walk: Walk, lengths: Sequence[int], order: Sequence[int]) -> Walk:
    order = [axis for axis in order if lengths[axis] > 1]
    if order == sorted(order):
        return walk
    parts = split(walk, lengths)
    return join(parts[axis] for axis in order)


def reverse(walk: Walk, lengths: Sequence[int], axes: Sequence[int]) -> Walk:
    parts = split(walk, lengths)
    for axis in axes:
        parts[axis] = [Step(length, _times(stride, -1)) for length, stride in parts[axis]]
    return join(parts)


def broadcast(
    walk: Walk, lengths: Sequence[int], new_lengths: Sequence[int], places: Sequence[int]
) -> Walk:
    parts = [[Step(length, 0)] for length in new_lengths]
    for place, part in zip(places, split(walk, lengths), strict=True):
        parts[place] = part or parts[place]
    return join(parts)


def gather_terms(walk: Walk, lengths: Sequence[int], terms: dict[int, int]) -> Walk:
    """Turns each axis in `terms` into that many terms of a sum over it. One term finishes it."""
    parts = split(walk, lengths)
    for axis, count in terms.items():
        if any(step.stride == 0 for step in parts[axis]):
            raise Unreadable
        parts[axis] = [Step(count, None)]
    return join(parts)


def axes(walk: Walk, source_size: int) -> Iterator[Axis]:
    """The walk as a kernel would see it. No kernel transposes, or leaves a sum unfinished."""
    extent = source_size
    for length, stride in walk:
        if stride == 0:
            yield Axis(length, "repeated")
            continue
        if stride is None or extent % (length * stride):
            raise Unreadable
        if (skipped := extent // abs(length * stride)) > 1:
            yield Axis(skipped, "summed")
        yield Axis(length, "reversed" if stride < 0 else None)
        extent = abs(stride)
    if extent > 1:
        yield Axis(extent, "summed")
