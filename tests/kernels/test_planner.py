"""The planners accept every valid problem, up to the largest that a device could hold.

A plan is given the workspace that its operation's formula allows, and is refused if it needs more.

Each plan is also rehearsed: taken through its back end's dispatch, which lists the functions that
it would launch. Neither needs a GPU, so this covers CUDA wherever it was built.
"""

import itertools
import math

import jax
import numpy as np
import pytest
from direct import AIDES, CARDS, KERNELS, Kernels
from jax import ShapeDtypeStruct as Type
from programs import needs_cuda_build
from samples import BOOL, FLOATS, INTEGERS, NUMBERS, SUMMANDS, WHOLE_BYTES
from segment_reference import REDUCTIONS, SCANS, result_dtype

import jax_baracuda as jb
from jax_baracuda._ops.cast import Cast
from jax_baracuda._ops.compress import Compress, CompressGrad
from jax_baracuda._ops.flip import Flip
from jax_baracuda._ops.group_by import GroupBy
from jax_baracuda._ops.repeat import Repeat, SumCopies
from jax_baracuda._ops.repeat_interleave import RepeatInterleave, RepeatInterleaveGrad
from jax_baracuda._ops.segment_index import SegmentIndex
from jax_baracuda._ops.segment_reduce import SegmentReduce
from jax_baracuda._ops.segment_scan import Recurrence, SegmentScan
from jax_baracuda._ops.segment_softmax import SegmentSoftmax, SegmentSoftmaxGrad
from jax_baracuda._ops.segment_sum import _GPU_TABLE_BYTES, _MAX_IN_BUCKETS, SumIntoBins
from jax_baracuda._ops.true_indices import TrueIndices
from jax_baracuda._ops.unique import Unique
from jax_baracuda._ops.unique_consecutive import UniqueConsecutive

MAX_LENGTH = 2**31 - 1
# The static shared memory of the kernels that take over 80 KiB of dynamic.
STATIC_BYTES = {
    "split_tiles": 256,
    "sort_tiles_by_bucket": 128,
    "split_buckets": 2560,
    "split_pending_chunks": 2560,
    "sort_slices_by_bucket": 128,
    "sum_buckets_into_bins": 1536,
    "sum_into_bins": 0,
    "hash_packed_rows": 1280,
}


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
        UniqueConsecutive("native", runs, False, False, False, False, False),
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


def selection_problems(kernels, elements):
    rows, length, features = (min(n, MAX_LENGTH) for n in kernels.shape(3, elements))
    features = kernels.pick([1, kernels.length(min(features, 600)), features])
    size = min(
        kernels.pick([length, kernels.length(length), kernels.length(4 * length)]), MAX_LENGTH
    )
    dtype, where = kernels.pick(WHOLE_BYTES), Type(kernels.pick([(length,), (rows, length)]), bool)
    yield Compress("native", 1, size), Type((rows, length, features), dtype), where, Type((), dtype)
    yield CompressGrad("native", 1), Type((rows, size, features), dtype), where
    yield TrueIndices("native", size), Type((rows, length), bool)


def sorting_problems(kernels, elements):
    """The workspace is tightest in rows that only just need one, or one more tile."""
    rows, length = (min(n, MAX_LENGTH) for n in kernels.shape(2, elements))
    if kernels.chance(0.3):
        length = kernels.pick([4096, 4097, 6145, 8193, 12_289, 32_769])
    rows = min(rows, 2**24, 2**34 // length)
    groups = min(kernels.pick([0, 1, 512, kernels.length(2**31)]), MAX_LENGTH)
    keys = Type((rows, length), kernels.pick(INTEGERS))
    yield GroupBy("native", groups, kernels.chance(0.5)), keys
    ids = keys.update(dtype=np.dtype("i4"))
    terms = Type((rows, length, kernels.pick([1, 2, 7])), kernels.pick([np.float32, np.int64]))
    most = _GPU_TABLE_BYTES // (terms.shape[2] * terms.dtype.itemsize)
    yield SumIntoBins("native", 1, min(kernels.length(2 * most), most)), terms, ids
    if kernels.platform == "cuda":
        features = kernels.pick([1, 2, 3, 4])
        in_table, most = _GPU_TABLE_BYTES // (4 * features), _MAX_IN_BUCKETS[features]
        op = SumIntoBins("native", 1, min(in_table + kernels.length(most), most), True)
        yield op, Type((min(rows, 2**34 // most), length, features), "f4"), Type((length,), "i4")

    key, size = kernels.pick(NUMBERS), min(kernels.length(2 * length), MAX_LENGTH)
    parts = Type((rows, length, int(kernels.rng.integers(2, 16 // key.itemsize + 1))), key)
    for encoder, x in [
        (Unique, keys.update(dtype=key)),
        (Unique, parts),
        (UniqueConsecutive, parts),
    ]:
        masked, index, inverse = (kernels.chance(0.3) for _ in range(3))
        op = encoder("native", size, True, masked, index, inverse, x.ndim == 3)
        yield op, x, Type((), key), *[keys.update(dtype=BOOL)] * masked


def other_problems(kernels, elements):
    key = kernels.pick(NUMBERS)
    length = min(kernels.length(4096), 16384 // max(key.itemsize, 4))
    x = Type((min(elements // length + 1, 2**24), length), key)
    size = min(kernels.pick([length, kernels.length(16384)]), 16384)
    yield Unique("native", size, True, False, False, False, False), x, Type((), key)
    yield Cast("native", kernels.pick(NUMBERS), False), x


def problems(kernels, elements):
    also = kernels.pick([selection_problems, sorting_problems, other_problems])
    for draw in (tiled_problems, run_length_problems, segment_problems, also):
        yield from draw(kernels, elements)


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_every_problem_launches_the_kernel_that_its_plan_and_explain_name(built_for):
    """The first problem that gets each kernel, with each index width, goes through `explain`."""
    kernels, launched, explained = Kernels(built_for), set(), set()
    for _ in range(3000):
        for op, *operands in problems(kernels, kernels.length(2**34)):
            plan = kernels.plan(op, *operands)
            assert plan["kernel"] in plan["launched"]
            assert plan["deterministic"]
            if operands[0].size * operands[0].dtype.itemsize > MAX_LENGTH:
                assert plan["index_bits"] == 64
            launched |= plan["launched"]
            if (case := (plan["kernel"], op.name, plan["index_bits"])) not in explained:
                explained.add(case)
                with jax.enable_x64(True):
                    (told,) = jb.explain(op, *operands, platform=built_for)
                assert (told.kernel, told.op, told.index_bits) == case
    assert launched == kernels.names(*KERNELS)
    assert {name for name, *_ in explained} == launched - AIDES


@needs_cuda_build
def test_every_card_gets_the_same_kernel_and_workspace_and_blocks_that_fit():
    kernels = Kernels("cuda")
    for _ in range(500):
        for op, *operands in problems(kernels, kernels.length(2**34)):
            plans = {card: kernels.plan(op, *operands, card=card) for card in CARDS}
            for card, plan in plans.items():
                for name, _, shared_bytes in plan.pop("launches"):
                    # The driver keeps 1 KiB, and a kernel's static arrays need room too.
                    static = [size for each, size in STATIC_BYTES.items() if f"::{each}" in name]
                    assert shared_bytes + min(static, default=18 * 2**10) + 2**10 <= CARDS[card][1]
                del plan["launched"]
            assert all(plan == plans["H100"] for plan in plans.values())


@needs_cuda_build
@pytest.mark.parametrize(
    ("card", "wave", "tile"),
    [("H100", 528, 4096), ("A100", 324, 8192), ("L4", 116, 16_384), ("B200", 592, 4096)],
)
def test_launches_follow_the_card(card, wave, tile):
    def blocks(kernel, op, *operands):
        launches = Kernels("cuda").plan(op, *operands, card=card)["launches"]
        return sum(count for name, count, _ in launches if f"::{kernel}" in name)

    copies = Type((2**26,), np.float32)
    assert 0.95 * wave <= blocks("sum_tiles", SumCopies("native", (2**20,)), copies) <= wave
    group_by = GroupBy("native", 2**20, True)
    assert blocks("tally_digits", group_by, Type((2**26,), np.int32)) == 3 * CARDS[card][0]
    many_keys = 7900 * CARDS[card][0]
    assert blocks("write_panes", group_by, Type((many_keys - 1,), np.int32)) == 0
    assert blocks("write_panes", group_by, Type((many_keys,), np.int32)) > 0
    assert blocks("split_tiles", GroupBy("native", 64), Type((2**20,), np.int32)) == 2**20 // tile
    # A split runs at once, and tallies nothing beforehand, if each tile has a multiprocessor.
    rows = CARDS[card][0] // 2
    assert blocks("tally_tiles", GroupBy("native", 64), Type((rows, 8192), np.int32)) == 0
    assert blocks("tally_tiles", GroupBy("native", 64), Type((rows + 1, 8192), np.int32)) > 0


@needs_cuda_build
def test_short_segments_have_fewer_crossings_once_a_row_moves_512_mib():
    def crossing_blocks(length):
        operands = Type((length, 128), np.float32), Type((2**17,), np.int32)
        launches = Kernels("cuda").plan(RepeatInterleaveGrad("native", 1), *operands)["launches"]
        return sum(count for name, count, _ in launches if "::reduce_crossings" in name)

    assert crossing_blocks(7 * 2**17) < crossing_blocks(7 * 2**17 - 1)


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_softmax_has_room_for_the_states_of_short_segments_and_their_gaps(built_for):
    kernels = Kernels(built_for)
    for dtype, size, segments, features in itertools.product(
        FLOATS[2:], [8, 64, 200], [1, 16, 91], [31, 64, 100, 128]
    ):
        x, cuts = Type((8, size, features), dtype), [Type((segments,), np.int32)] * 2
        for op, *terms in [(SegmentSoftmax, x), (SegmentSoftmaxGrad, x, x)]:
            plan = kernels.plan(op("native", 1, True), *terms, *cuts)
            assert plan["kernel"] in plan["launched"]


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_sorts_fit_the_workspace_of_stored_programs(built_for):
    """The formulas are written out, since stored programs keep theirs if an operation's changes."""
    kernels = Kernels(built_for)
    lengths = [4097, 4103, 6145, 8193, 12_289, 65_537, 2**24 + 1, 2**25 + 1, MAX_LENGTH]
    for rows, length, width in itertools.product([1, 3], lengths, [1, 2, 4, 8]):
        keys, fill = Type((rows, length), f"u{width}"), Type((), f"u{width}")
        for groups in [
            0,
            1,
            256,
            512,
            513,
            4097,
            2**15,
            2**16,
            2**18,
            2**18 + 1,
            2**27,
            MAX_LENGTH,
        ]:
            plan = kernels.plan(GroupBy("native", groups, True), keys)
            assert plan["workspace_bytes"] == rows * length * min(16, 3 * (width + 4))
        for parts, index in itertools.product(range(1, 16 // width + 1), [False, True]):
            x = keys.update(shape=(rows, length, parts)) if parts > 1 else keys
            plan = kernels.plan(Unique("native", 9, True, False, index, False, parts > 1), x, fill)
            copies = 2 * ((8 if width * parts == 8 else max(width, 4)) + 4 * (index or parts > 1))
            per_key = min(copies + width * parts // 2 + 1, 3 * (width * parts + 4))
            assert plan["workspace_bytes"] == rows * length * per_key


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_selections_fit_the_workspace_of_stored_programs(built_for):
    kernels, fill = Kernels(built_for), Type((), np.uint8)
    lengths = [1, 2, 100, 4095, 32_752, 32_753, 32_769, 10**6]
    for rows, length, size, features in itertools.product(
        [1, 3], lengths, [0, 1, 5000], [1, 70_001, 1_000_003]
    ):
        x, where = Type((rows, length, features), np.uint8), Type((rows, length), bool)
        values = x.update(shape=(rows, size, features))
        for result_bytes, op, *operands in [
            (size * features, Compress("native", 1, size), x, where, fill),
            (length * features, CompressGrad("native", 1), values, where),
            (size * 4, TrueIndices("native", size), where),
        ]:
            plan = kernels.plan(op, *operands)
            assert plan["workspace_bytes"] == rows * 16 * ((length + result_bytes) // 4096)


@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_empty_problem_launches_nothing(built_for):
    kernels, x, fill = Kernels(built_for), Type((0, 4), np.float32), Type((), np.float32)
    for op, *operands in [
        (Flip("native", (-1,), False), x),
        (Cast("native", np.dtype(np.int8), False), x),
        (Unique("native", 4, True, False, False, False, False), x, fill),
        (UniqueConsecutive("native", 4, True, False, False, False, False), x, fill),
        (Compress("native", 0, 9), x, Type((4,), bool), fill),
        (CompressGrad("native", 0), x, Type((7,), bool)),
        (TrueIndices("native", 9), Type((0, 4), bool)),
        (GroupBy("native", 9), Type((0, 4), np.int32)),
        (RepeatInterleave("native", 0, 9), x, Type((4,), np.int32), fill),
        (SegmentReduce("native", 0, False, "max"), x, Type((2,), np.int32), fill),
        (SegmentScan("native", 0, False, False, "max"), x, Type((2,), np.int32)),
        (SegmentSoftmax("native", 0, False), x, Type((2,), np.int32)),
        (SegmentIndex("native", 0), Type((2,), np.int32)),
    ]:
        plan = kernels.plan(op, *operands)
        assert (plan["kernel"], plan["launches"]) == ("none", [])
