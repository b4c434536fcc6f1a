"""PyTorch's solutions, on JAX's own buffers. Its run-length functions get flattened input."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import Array

from benchmarks import cases


@dataclasses.dataclass(frozen=True)
class Solution:
    """A call with its inputs bound, and a test of what it returns."""

    run: Callable[[], Any]
    is_right: Callable[[Any], bool]


def to_torch(array: Array) -> torch.Tensor:
    array.block_until_ready()
    if array.dtype.itemsize == 1 and jnp.issubdtype(array.dtype, jnp.floating):
        # Older releases cannot exchange these.
        return to_torch(array.view(np.uint8)).view(getattr(torch, array.dtype.name))
    return torch.from_dlpack(array)


def encodes(flat: torch.Tensor, values: torch.Tensor, counts: torch.Tensor) -> bool:
    runs_are_whole = bool((values[1:] != values[:-1]).all())
    return runs_are_whole and torch.equal(values.repeat_interleave(counts), flat)


def _matches(case: cases.Case, expected: list[Array], result: torch.Tensor) -> bool:
    wanted = to_torch(expected[0])
    if not case.rounds:
        return torch.equal(result, wanted)
    error = (result.reshape(wanted.shape).float() - wanted.float()).abs().sum()
    return bool(error <= cases.Case.tolerance * wanted.float().abs().sum())


def _filled(counts: torch.Tensor, size: int) -> torch.Tensor:
    """The slots that are not padding."""
    return torch.arange(size, device=counts.device) < counts.sum(1, keepdim=True)


def solve(case: cases.Case, inputs: tuple[Array, ...], expected: list[Array]) -> Solution | None:
    """Returns None where PyTorch has no such function."""
    x, matches = to_torch(inputs[0]), partial(_matches, case, expected)
    match case:
        case cases.Flip():
            return Solution(lambda: x.flip(case.axes), matches)
        case cases.RepeatGrad():
            axes = [2 * axis for axis, count in enumerate(case.repeats) if count > 1]
            return Solution(lambda: x.view(case.copies_shape).sum(axes), matches)
        case cases.Repeat():
            return Solution(lambda: x.repeat(case.repeats), matches)
        case cases.Cast():
            dtype = getattr(torch, cases.DTYPES[case.to].name)
            return Solution(lambda: x.to(dtype), matches)
        case cases.UniqueConsecutive():
            return Solution(
                lambda: torch.unique_consecutive(x.view(-1), return_counts=True),
                lambda runs: encodes(x.view(-1), *runs),
            )
        case cases.Unique():
            return Solution(
                lambda: torch.unique(x.view(-1), return_counts=True),
                lambda runs: encodes(x.view(-1).sort().values, *runs),
            )
        case cases.RepeatInterleave() if case.layout != "padded":
            counts = to_torch(inputs[1])
            total = int(case.counts.sum())
            filled = _filled(counts, case.size)

            def decode(x: torch.Tensor) -> torch.Tensor:
                return x.flatten(0, 1).repeat_interleave(counts.view(-1), 0, output_size=total)

            if not isinstance(case, cases.RepeatInterleaveGrad):
                return Solution(
                    lambda: decode(x), lambda got: torch.equal(got, to_torch(expected[0])[filled])
                )
            # Autograd keeps the forward pass's indices, so their cost is not counted.
            leaf = x.new_zeros(case.shape).requires_grad_()
            decoded, cotangent = decode(leaf), x[filled]
            return Solution(
                lambda: torch.autograd.grad(decoded, leaf, cotangent, retain_graph=True)[0], matches
            )
    return None


def solve_by_segments(
    case: cases.Case, inputs: tuple[Array, ...], expected: list[Array]
) -> Solution | None:
    """The gradient of `repeat_interleave` as a segmented sum, which often beats autograd's."""
    if not isinstance(case, cases.RepeatInterleaveGrad):
        return None
    x, counts = map(to_torch, inputs)
    slices = x[_filled(counts, case.size)]
    slices = slices.view(len(slices), -1)
    return Solution(
        lambda: torch.segment_reduce(slices, "sum", lengths=counts.view(-1), unsafe=True),
        partial(_matches, case, expected),
    )


SOLVERS: dict[str, Callable] = {"PyTorch": solve, "PyTorch segment_reduce": solve_by_segments}
