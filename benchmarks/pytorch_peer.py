"""PyTorch's solutions, on JAX's own buffers. Its run-length functions get flattened input."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
import torch
from jax import Array

from benchmarks import cases, segment_cases
from benchmarks.contenders import Solution


def to_torch(array: Array) -> torch.Tensor:
    array.block_until_ready()
    if array.dtype.itemsize == 1 and jnp.issubdtype(array.dtype, jnp.floating):
        # Older releases cannot exchange these.
        return to_torch(array.view(np.uint8)).view(getattr(torch, array.dtype.name))
    return torch.from_dlpack(array)


def encodes(flat: torch.Tensor, values: torch.Tensor, counts: torch.Tensor) -> bool:
    runs_are_whole = bool((values[1:] != values[:-1]).all())
    return runs_are_whole and torch.equal(values.repeat_interleave(counts), flat)


def matches(case: cases.Case, expected: list[Array], result: torch.Tensor) -> bool:
    wanted = to_torch(expected[0])
    if not case.rounds:
        return torch.equal(result, wanted)
    error = (result.reshape(wanted.shape).float() - wanted.float()).abs().sum()
    return bool(error <= cases.Case.tolerance * wanted.float().abs().sum())


def filled(counts: torch.Tensor, size: int) -> torch.Tensor:
    """The slots that are not padding."""
    return torch.arange(size, device=counts.device) < counts.sum(1, keepdim=True)


def solve(case: cases.Case, inputs: tuple[Array, ...], expected: list[Array]) -> Solution | None:
    """Returns None where PyTorch has no such function."""
    if isinstance(case, segment_cases.Segmented):
        return None
    x, is_right = to_torch(inputs[0]), partial(matches, case, expected)
    match case:
        case cases.Flip():
            return Solution(lambda: x.flip(case.axes), is_right)
        case cases.RepeatGrad():
            axes = [2 * axis for axis, count in enumerate(case.repeats) if count > 1]
            return Solution(lambda: x.view(case.copies_shape).sum(axes), is_right)
        case cases.Repeat():
            return Solution(lambda: x.repeat(case.repeats), is_right)
        case cases.Cast():
            dtype = getattr(torch, cases.DTYPES[case.to].name)
            return Solution(lambda: x.to(dtype), is_right)
        case cases.UniqueConsecutive():
            return Solution(
                lambda: torch.unique_consecutive(x.view(-1), return_counts=True),
                lambda runs: encodes(x.view(-1), *runs),
            )
        case cases.RepeatInterleave() if case.layout != "padded":
            counts = to_torch(inputs[1])
            total = int(case.counts.sum())
            is_filled = filled(counts, case.size)

            def decode(x: torch.Tensor) -> torch.Tensor:
                return x.flatten(0, 1).repeat_interleave(counts.view(-1), 0, output_size=total)

            if not isinstance(case, cases.RepeatInterleaveGrad):
                return Solution(
                    lambda: decode(x),
                    lambda got: torch.equal(got, to_torch(expected[0])[is_filled]),
                )
            # Autograd keeps the forward pass's indices, so their cost is not counted.
            leaf = x.new_zeros(case.shape).requires_grad_()
            decoded, cotangent = decode(leaf), x[is_filled]
            return Solution(
                lambda: torch.autograd.grad(decoded, leaf, cotangent, retain_graph=True)[0],
                is_right,
            )
    return None


def solve_by_segments(
    case: cases.Case, inputs: tuple[Array, ...], expected: list[Array]
) -> Solution | None:
    """As the gradient of `repeat_interleave`, a segmented sum often beats autograd."""
    if isinstance(case, segment_cases.SegmentReduce):
        return _reduce_segments(case, inputs, expected)
    if not isinstance(case, cases.RepeatInterleaveGrad):
        return None
    x, counts = map(to_torch, inputs)
    slices = x[filled(counts, case.size)]
    slices = slices.view(len(slices), -1)
    return Solution(
        lambda: torch.segment_reduce(slices, "sum", lengths=counts.view(-1), unsafe=True),
        partial(matches, case, expected),
    )


def _reduce_segments(
    case: segment_cases.SegmentReduce, inputs: tuple[Array, ...], expected: list[Array]
) -> Solution | None:
    if case.reduction not in ("sum", "prod", "mean", "min", "max"):
        return None
    x, counts = to_torch(inputs[0]).flatten(0, 1), to_torch(inputs[1]).view(-1)
    # One feature has another kernel as a column, which is the faster for short segments.
    x = x.view(len(x), -1) if case.mean_length < 100 else x
    wanted = to_torch(expected[0]).flatten(0, 1)[counts > 0].float()

    def is_right(result: torch.Tensor) -> bool:
        error = (result[counts > 0].reshape(wanted.shape).float() - wanted).abs().sum()
        return bool(error <= cases.Case.tolerance * wanted.abs().sum())

    return Solution(
        lambda: torch.segment_reduce(x, case.reduction, lengths=counts, unsafe=True), is_right
    )


SOLVERS: dict[str, Callable] = {"PyTorch": solve, "PyTorch segment_reduce": solve_by_segments}
