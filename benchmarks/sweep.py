"""Seeded random problems, to find the shapes that the fixed cases miss."""

import dataclasses
import itertools
import math
import random
from collections.abc import Callable
from functools import partial

from benchmarks import cases, segment_cases, selection_cases
from benchmarks.cases import Case, Shape

BYTES_MOVED = 400e6
# The slices that `compress` drops do not count as moved, but they have to fit in memory.
_MOST_INPUT_BYTES = 10 * BYTES_MOVED

_FLOATS = ("e4m3", "e5m2", "f16", "bf16", "f32", "f64")
_PAIRS = [pair for pair in itertools.permutations(cases.DTYPES, 2) if set(pair) & set(_FLOATS)]


def _log_uniform(rng: random.Random, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _draw_shape(rng: random.Random, rank: int, elements: float) -> Shape:
    """Cuts the logarithm of `elements` at random places."""
    cuts = [0, *sorted(rng.random() for _ in range(rank - 1)), 1]
    shape = [round(elements ** (end - start)) for start, end in itertools.pairwise(cuts)]
    longest = shape.index(max(shape))
    shape[longest] = max(round(shape[longest] * elements / math.prod(shape)), 1)
    return tuple(shape)


def _draw_flip(rng: random.Random) -> Case:
    element, rank = rng.choice(("u8", "bf16", "f32", "f64")), rng.randint(1, 6)
    shape = _draw_shape(rng, rank, BYTES_MOVED / 2 / cases.DTYPES[element].itemsize)
    chosen = rng.randrange(1, 2**rank)
    return cases.Flip(element, shape, tuple(axis for axis in range(rank) if chosen >> axis & 1))


def _draw_repeat(kind: type[cases.Repeat], one_byte: str, rng: random.Random) -> Case | None:
    element, rank = rng.choice((one_byte, "bf16", "f32", "f64")), rng.randint(1, 6)
    repeats = tuple(rng.choice((1, 2, 3, 7)) for _ in range(rank))
    elements = BYTES_MOVED / (1 + math.prod(repeats)) / cases.DTYPES[element].itemsize
    return kind(element, _draw_shape(rng, rank, elements), repeats) if max(repeats) > 1 else None


def _draw_cast(rng: random.Random) -> Case:
    source, to = rng.choice(_PAIRS)
    length = BYTES_MOVED / (cases.DTYPES[source].itemsize + cases.DTYPES[to].itemsize)
    return cases.Cast(source, (int(length * rng.uniform(0.98, 1.02)) | 1,), to)


def _draw_encoding(rng: random.Random) -> Case:
    element = rng.choice(("i16", "bf16", "i32", "f32", "i64", "f64"))
    length, mean_run = round(_log_uniform(rng, 16, 2**24)), round(_log_uniform(rng, 1, 1000), 1)
    expected_runs = 1 + (length - 1) / mean_run
    size = length if rng.random() < 1 / 3 else math.ceil(1.25 * expected_runs)
    row = cases.UniqueConsecutive(element, (1, length), size, mean_run)
    rows = max(round(BYTES_MOVED / row.bytes_moved), 1)
    return cases.UniqueConsecutive(element, (rows, length), size, mean_run)


def _draw_row(rng: random.Random) -> tuple[str, int, int, Shape, bool]:
    """The dtype, the segments and their mean length, the features, and whether one is long."""
    element = rng.choice(("bf16", "f32"))
    slices, mean_count = round(_log_uniform(rng, 8, 2**14)), round(_log_uniform(rng, 1, 64))
    features = () if rng.random() < 1 / 2 else (round(_log_uniform(rng, 2, 512)),)
    return element, slices, mean_count, features, rng.random() < 1 / 3


def _draw_decoding(kind: type[cases.RepeatInterleave], rng: random.Random) -> Case | None:
    element, slices, mean_count, features, skewed = _draw_row(rng)
    slice_bytes = math.prod(features) * cases.DTYPES[element].itemsize
    # `size` is the largest of the rows' totals, so it grows, slowly, with their number.
    deviation, rows = math.sqrt(slices * mean_count * (mean_count + 1) / 3), 1.0
    for _ in range(3):
        largest = slices * mean_count + 0.85 * deviation * math.sqrt(2 * math.log(max(rows, 1)))
        rows = BYTES_MOVED / ((slices + largest * (10 if skewed else 1)) * slice_bytes + 4 * slices)
    if rows < 0.8:
        return None
    return kind(element, (round(rows), slices, *features), mean_count, "skewed" if skewed else None)


def _draw_segments(
    kind: type[segment_cases.Segmented], op: str | None, rng: random.Random
) -> Case | None:
    element, segments, mean_length, features, skewed = _draw_row(rng)
    if kind is segment_cases.SegmentIndex:
        element, features = "i32", ()
    length = segments * mean_length * (10 if skewed else 1)
    row = kind(element, (1, length, *features), mean_length, *[op] * bool(op), skewed=skewed)
    rows = BYTES_MOVED / row.bytes_moved
    return dataclasses.replace(row, shape=(round(rows), *row.shape[1:])) if rows >= 0.8 else None


def _draw_selection(kind: type[selection_cases.Selection], rng: random.Random) -> Case | None:
    """One slice is kept for each segment of the row, and all of a segment that is long."""
    element, segments, mean_length, features, skewed = _draw_row(rng)
    if kind is selection_cases.TrueIndices:
        element, features = "bool", ()
    length, chance = segments * mean_length * (10 if skewed else 1), 1 / mean_length
    kept = segments + (0.9 * length if skewed else 0)
    slice_bytes = math.prod(features) * cases.DTYPES[element].itemsize
    # `size` is the largest of the rows' counts, so it grows, slowly, with their number.
    deviation, rows = math.sqrt(segments * (1 - chance)), 1.0
    for _ in range(3):
        size = kept + deviation * math.sqrt(2 * math.log(max(rows, 1)))
        slices = (kept if features else length) + size
        moved = 4 * size if element == "bool" else slices * slice_bytes
        rows = BYTES_MOVED / (length + 4 + moved)
    if rows < 0.8 or rows * length * slice_bytes > _MOST_INPUT_BYTES:
        return None
    return kind(element, (round(rows), length, *features), chance, skewed=skewed)


_MIX: list[tuple[Callable[[random.Random], Case | None], int]] = [
    (_draw_flip, 40),
    (partial(_draw_repeat, cases.Repeat, "u8"), 40),
    (partial(_draw_repeat, cases.RepeatGrad, "e5m2"), 40),
    (_draw_cast, 20),
    (_draw_encoding, 20),
    (partial(_draw_decoding, cases.RepeatInterleave), 20),
    (partial(_draw_decoding, cases.RepeatInterleaveGrad), 20),
    *(
        (partial(_draw_segments, segment_cases.SegmentReduce, op), 3)
        for op in segment_cases.REDUCTIONS
    ),
    (partial(_draw_segments, segment_cases.SegmentSoftmax, None), 12),
    *((partial(_draw_segments, segment_cases.SegmentScan, op), 4) for op in segment_cases.SCANS),
    (partial(_draw_segments, segment_cases.SegmentIndex, None), 8),
    (partial(_draw_selection, selection_cases.Compress), 12),
    (partial(_draw_selection, selection_cases.TrueIndices), 8),
]


def draw(seed: int) -> list[Case]:
    """280 distinct problems. One that repeats nothing or cannot be made to fit is drawn again."""
    rng = random.Random(seed)
    problems: list[Case] = []
    for draw_one, count in _MIX:
        wanted = len(problems) + count
        while len(problems) < wanted:
            if (case := draw_one(rng)) and case not in problems:
                problems.append(case)
    return problems
