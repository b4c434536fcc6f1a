"""The planners accept every valid problem, up to the largest that a device could hold.

Planning needs no GPU, so this covers the CUDA planner wherever it was built.
"""

import math

import jax
import numpy as np
import pytest
from direct import KERNELS, Kernels
from jax import ShapeDtypeStruct as Type
from samples import NUMBERS, SUMMANDS

import jax_baracuda as jb
from jax_baracuda._ops.flip import Flip
from jax_baracuda._ops.repeat import Repeat, SumCopies
from jax_baracuda._ops.repeat_interleave import Decode, SumSegments
from jax_baracuda._ops.unique_consecutive import Encode

MAX_LENGTH = 2**31 - 1


def tiled_problems(kernels, elements):
    dtype, rank = kernels.pick(SUMMANDS), kernels.pick([1, 2, 3, 5, 10])
    lengths = kernels.shape(2 * rank, elements)
    few = tuple(kernels.pick([1, 2, 3]) for _ in range(rank))
    shape, repeats = kernels.pick(
        [(lengths[:rank], lengths[rank:]), (kernels.shape(rank, elements // math.prod(few)), few)]
    )
    big = Type(tuple(n * count for n, count in zip(shape, repeats, strict=True)), dtype)
    yield Flip("native", tuple(range(-rank, 0, 2)), False), big
    yield Repeat("native", repeats), Type(shape, dtype)
    yield SumCopies("native", repeats), big


def run_length_problems(kernels, elements):
    rows, size, features = (min(n, MAX_LENGTH) for n in kernels.shape(3, elements))
    features = kernels.pick([1, kernels.length(min(features, 600)), features])
    runs = kernels.length(min(4 * size, MAX_LENGTH - 1) // 2 + 1)
    dtype, key = kernels.pick(SUMMANDS), kernels.pick(NUMBERS)
    counts = Type(kernels.pick([(runs,), (rows, runs)]), np.int32)
    yield Encode("native", runs, False, False, False, False), Type((rows, size), key), Type((), key)
    yield Decode("native", 1, size), Type((rows, runs, features), dtype), counts, Type((), dtype)
    yield SumSegments("native", 1), Type((rows, size, features), dtype), counts


@pytest.mark.parametrize("problems", [tiled_problems, run_length_problems])
@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_every_problem_gets_a_kernel_that_the_tests_reach(built_for, problems):
    kernels = Kernels(built_for)
    for _ in range(3000):
        for op, *operands in problems(kernels, kernels.length(2**34)):
            plan = kernels.plan(op, *operands)
            assert plan["kernel"] in kernels.names(*KERNELS)
            if operands[0].size * operands[0].dtype.itemsize > MAX_LENGTH:
                assert plan["index_bits"] == 64


@pytest.mark.parametrize("problems", [tiled_problems, run_length_problems])
@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_explain_names_the_same_kernels_and_index_widths(built_for, problems):
    kernels = Kernels(built_for)
    for elements in (2**10, 2**20, 2**26, 2**33):
        for op, *operands in problems(kernels, elements):
            with jax.enable_x64(True):
                (plan,) = jb.explain(op, *operands, platform=built_for)
            expected = kernels.plan(op, *operands)
            assert (plan.kernel, plan.index_bits) == (expected["kernel"], expected["index_bits"])
