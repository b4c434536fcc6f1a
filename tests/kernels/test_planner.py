"""The planners accept every valid problem, up to the largest that a device could hold.

Each plan is also rehearsed: taken through its back end's dispatch, which lists the functions that
it would launch. Neither needs a GPU, so this covers CUDA wherever it was built.
"""

import math

import jax
import numpy as np
import pytest
from direct import AIDES, KERNELS, Kernels
from jax import ShapeDtypeStruct as Type
from samples import BOOL, FLOATS, INTEGERS, NUMBERS, SUMMANDS
from segment_reference import REDUCTIONS, SCANS, result_dtype

import jax_baracuda as jb
from jax_baracuda._ops.cast import Cast
from jax_baracuda._ops.flip import Flip
from jax_baracuda._ops.repeat import Repeat, SumCopies
from jax_baracuda._ops.repeat_interleave import RepeatInterleave, RepeatInterleaveGrad
from jax_baracuda._ops.segment_index import SegmentIndex
from jax_baracuda._ops.segment_reduce import SegmentReduce
from jax_baracuda._ops.segment_scan import Recurrence, SegmentScan
from jax_baracuda._ops.segment_softmax import SegmentSoftmax, SegmentSoftmaxGrad
from jax_baracuda._ops.unique import Unique
from jax_baracuda._ops.unique_consecutive import UniqueConsecutive

MAX_LENGTH = 2**31 - 1


def tiled_problems(kernels, elements):
    dtype, rank = kernels.pick(SUMMANDS), kernels.pick([1, 2, 3, 5, 10])
    lengths = kernels.shape(2 * rank, elements)
    few = tuple(kernels.pick([1, 2, 3]) for _ in range(rank))
    shape, repeats = kernels.pick(
        [(lengths[:rank], lengths[rank:]), (kernels.shape(rank, elements // math.prod(few)), few)]
    )
    big = Type(tuple(n * count for n, count in zip(shape, repeats, strict=True)), dtype)
    yield Flip("native", tuple(range(-rank, 0, 2)), kernels.chance(0.3)), big
    yield Repeat("native", repeats), Type(shape, dtype)
    yield SumCopies("native", repeats), big


def run_length_problems(kernels, elements):
    rows, size, features = (min(n, MAX_LENGTH) for n in kernels.shape(3, elements))
    features = kernels.pick([1, kernels.length(min(features, 600)), features])
    runs = kernels.length(min(4 * size, MAX_LENGTH - 1) // 2 + 1)
    dtype, key = kernels.pick(SUMMANDS), kernels.pick(NUMBERS)
    counts = Type(kernels.pick([(runs,), (rows, runs)]), np.int32)
    yield (
        UniqueConsecutive("native", runs, False, False, False, False),
        Type((rows, size), key),
        Type((), key),
    )
    yield (
        RepeatInterleave("native", 1, size),
        Type((rows, runs, features), dtype),
        counts,
        Type((), dtype),
    )
    yield RepeatInterleaveGrad("native", 1), Type((rows, size, features), dtype), counts


def segment_problems(kernels, elements):
    rows, size, features = (min(n, MAX_LENGTH) for n in kernels.shape(3, elements))
    features = kernels.pick([1, kernels.length(min(features, 600)), features])
    segments = kernels.length(min(4 * size, MAX_LENGTH - 1) // 2 + 1)
    placed, ordered = kernels.chance(0.4), kernels.chance(0.3)
    cuts = [Type(kernels.pick([(segments,), (rows, segments)]), np.int32)] * (1 + placed)
    x = Type((rows, size, features), kernels.pick(FLOATS[2:]))
    numbers = x.update(dtype=kernels.pick([*INTEGERS, *FLOATS[2:]]))

    op = kernels.pick(REDUCTIONS)
    terms = x if op == "logsumexp" else kernels.pick([numbers] * 9 + [x.update(dtype=BOOL)])
    terms = terms.update(shape=(rows, kernels.length(size) if ordered else size, features))
    order, fill = [Type((size,), np.int32)] * ordered, Type((), result_dtype(op, terms.dtype))
    yield SegmentReduce("native", 1, placed, op, ordered), terms, *cuts, *order, fill
    yield SegmentScan("native", 1, placed, False, kernels.pick(SCANS)), numbers, *cuts
    wide = x.update(dtype=kernels.pick(FLOATS[4:]))
    yield Recurrence("native", 1, placed, True), wide, wide, *cuts
    yield SegmentSoftmax("native", 1, placed), x, *cuts
    yield SegmentSoftmaxGrad("native", 1, placed), x, x, *cuts
    yield SegmentIndex("native", size), Type((rows, segments), np.int32)


def other_problems(kernels, elements):
    key = kernels.pick(NUMBERS)
    length = min(kernels.length(4096), 16384 // max(key.itemsize, 4))
    x = Type((min(elements // length + 1, 2**24), length), key)
    size = min(kernels.pick([length, kernels.length(16384)]), 16384)
    yield Unique("native", size, True, False, False, False), x, Type((), key)
    yield Cast("native", kernels.pick(NUMBERS), False), x


def problems(kernels, elements):
    for draw in (tiled_problems, run_length_problems, segment_problems, other_problems):
        yield from draw(kernels, elements)


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_every_problem_launches_the_kernel_that_its_plan_names(built_for):
    kernels, launched = Kernels(built_for), set()
    for _ in range(3000):
        for op, *operands in problems(kernels, kernels.length(2**34)):
            plan = kernels.plan(op, *operands)
            assert plan["launched"] - AIDES == {plan["kernel"]}
            assert plan["deterministic"]
            if operands[0].size * operands[0].dtype.itemsize > MAX_LENGTH:
                assert plan["index_bits"] == 64
            launched |= plan["launched"]
    assert launched == kernels.names(*KERNELS)


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_explain_names_the_kernel_that_the_dispatch_launches(built_for):
    """The first problem that gets each kernel, with each index width, goes through `explain`."""
    kernels, explained = Kernels(built_for), set()
    for _ in range(3000):
        for op, *operands in problems(kernels, kernels.length(2**34)):
            rehearsed = kernels.plan(op, *operands)
            (launched,) = rehearsed["launched"] - AIDES
            if (case := (launched, op.name, rehearsed["index_bits"])) not in explained:
                explained.add(case)
                with jax.enable_x64(True):
                    (plan,) = jb.explain(op, *operands, platform=built_for)
                assert (plan.kernel, plan.op, plan.index_bits) == case
    assert {name for name, *_ in explained} == kernels.names(*KERNELS) - AIDES


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_empty_problem_launches_nothing(built_for):
    kernels, x, fill = Kernels(built_for), Type((0, 4), np.float32), Type((), np.float32)
    for op, *operands in [
        (Flip("native", (-1,), False), x),
        (Cast("native", np.dtype(np.int8), False), x),
        (Unique("native", 4, True, False, False, False), x, fill),
        (UniqueConsecutive("native", 4, True, False, False, False), x, fill),
        (RepeatInterleave("native", 0, 9), x, Type((4,), np.int32), fill),
        (SegmentReduce("native", 0, False, "max"), x, Type((2,), np.int32), fill),
        (SegmentScan("native", 0, False, False, "max"), x, Type((2,), np.int32)),
        (SegmentSoftmax("native", 0, False), x, Type((2,), np.int32)),
        (SegmentIndex("native", 0), Type((2,), np.int32)),
    ]:
        plan = kernels.plan(op, *operands)
        assert (plan["kernel"], plan["launches"]) == ("none", [])
