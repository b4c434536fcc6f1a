"""PyTorch's ways to select, group and deduplicate. But for `group_by`, they flatten the rows."""

from collections.abc import Callable
from functools import partial

import torch
from jax import Array

from benchmarks import grouping_cases, selection_cases
from benchmarks.cases import Case
from benchmarks.contenders import Solution
from benchmarks.pytorch_peer import encodes, filled, matches, to_torch


def solve_plainly(case: Case, inputs: tuple[Array, ...], expected: list[Array]) -> Solution | None:
    """With the function that a user of PyTorch would take first."""
    match case:
        case selection_cases.Compress(gradient=False):
            return _compress(lambda x, mask: x[mask], inputs, expected)
        case selection_cases.TrueIndices():
            return _true_indices(torch.nonzero, inputs, expected)
        case grouping_cases.GroupBy():
            return _group_by(lambda keys: keys, case.num_groups, inputs, expected)
        case grouping_cases.UniqueWithOption():
            return _unique_with_inverse(to_torch(inputs[0]).view(-1))
        case grouping_cases.Unique():
            x = to_torch(inputs[0]).view(-1)
            return Solution(
                lambda: torch.unique(x, return_counts=True),
                lambda runs: encodes(x.sort().values, *runs),
            )
        case grouping_cases.SegmentSum(gradient=False):
            add = partial(_add_by_atomics, case.num_segments, *map(to_torch, inputs))
            return Solution(add, partial(matches, case, expected))
    return None


def solve_otherwise(
    case: Case, inputs: tuple[Array, ...], expected: list[Array]
) -> Solution | None:
    """In a way that takes more thought, and is often faster."""
    match case:
        case selection_cases.Compress(gradient=False):
            return _compress(
                lambda x, mask: x.index_select(0, mask.nonzero().view(-1)), inputs, expected
            )
        case selection_cases.TrueIndices():
            total = int(to_torch(expected[1]).sum())
            return _true_indices(partial(torch.nonzero_static, size=total), inputs, expected)
        case grouping_cases.GroupBy() if case.num_groups <= 2**8:
            return _group_by(torch.Tensor.byte, case.num_groups, inputs, expected)
        case grouping_cases.GroupBy() if case.num_groups <= 2**16:
            return _group_by(lambda keys: (keys - 2**15).short(), case.num_groups, inputs, expected)
        case grouping_cases.UniquePairs():
            return _unique_pairs(to_torch(inputs[0]).view(-1, 2))
        case grouping_cases.SegmentSum(gradient=False):
            add = partial(_add_in_bags, case.num_segments, *map(to_torch, inputs))
            return Solution(add, partial(matches, case, expected))
    return None


def _without_padding(expected: list[Array]) -> torch.Tensor:
    values, counts = map(to_torch, expected)
    return values[filled(counts[:, None], values.shape[1])]


def _compress(select: Callable, inputs: tuple[Array, ...], expected: list[Array]) -> Solution:
    x, mask = (to_torch(each).flatten(0, 1) for each in inputs)
    return Solution(
        lambda: select(x, mask), lambda got: torch.equal(got, _without_padding(expected))
    )


def _true_indices(find: Callable, inputs: tuple[Array, ...], expected: list[Array]) -> Solution:
    mask = to_torch(inputs[0])

    def is_right(places: torch.Tensor) -> bool:
        return torch.equal(places.view(-1) % mask.shape[1], _without_padding(expected).long())

    return Solution(lambda: find(mask.view(-1)), is_right)


def _group_by(
    narrow: Callable, num_groups: int, inputs: tuple[Array, ...], expected: list[Array]
) -> Solution:
    keys = to_torch(inputs[0])
    # One row is sorted as a vector, for which the CPU has a radix sort.
    keys = keys.squeeze(0)
    groups = narrow(torch.arange(num_groups, dtype=keys.dtype, device=keys.device))
    groups = groups.expand(*keys.shape[:-1], -1).contiguous()
    zeros = torch.zeros_like(groups[..., :1], dtype=torch.int32)

    def group() -> tuple[torch.Tensor, torch.Tensor]:
        ascending, order = narrow(keys).sort(stable=True)
        ends = torch.searchsorted(ascending, groups, right=True, out_int32=True)
        return order, ends.diff(prepend=zeros)

    def is_right(results: tuple[torch.Tensor, ...]) -> bool:
        pairs = zip(results, map(to_torch, expected), strict=True)
        return all(torch.equal(got.int(), wanted.squeeze(0)) for got, wanted in pairs)

    return Solution(group, is_right)


def _unique_with_inverse(x: torch.Tensor) -> Solution:
    def is_right(results: tuple[torch.Tensor, ...]) -> bool:
        values, inverse, counts = results
        return torch.equal(values[inverse], x) and encodes(x.sort().values, values, counts)

    return Solution(lambda: torch.unique(x, return_inverse=True, return_counts=True), is_right)


def _unique_pairs(pairs: torch.Tensor) -> Solution:
    """As int64 words, since `torch.unique(dim=0)` compares the rows part by part."""

    def words(pairs: torch.Tensor) -> torch.Tensor:
        return (pairs[:, 0].long() << 32) + pairs[:, 1] + 2**31

    def deduplicate() -> tuple[torch.Tensor, torch.Tensor]:
        values, counts = torch.unique(words(pairs), return_counts=True)
        return torch.stack([values >> 32, values - 2**31], 1).int(), counts

    return Solution(
        deduplicate, lambda runs: encodes(words(pairs).sort().values, words(runs[0]), runs[1])
    )


def _add_by_atomics(num_segments: int, data: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    sums = data.new_zeros((num_segments, *data.shape[1:]), dtype=torch.float32)
    return sums.index_add_(0, ids, data.float()).to(data.dtype)


def _add_in_bags(num_segments: int, data: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    ascending, order = ids.sort()
    segments = torch.arange(num_segments, dtype=ids.dtype, device=ids.device)
    starts = torch.searchsorted(ascending, segments)
    return torch.nn.functional.embedding_bag(order, data.view(len(data), -1), starts, mode="sum")


SOLVERS: dict[str, Callable] = {
    "PyTorch plainly": solve_plainly,
    "PyTorch otherwise": solve_otherwise,
}
