"""The cases that the targets are stated for."""

import dataclasses

from benchmarks.cases import (
    Case,
    Cast,
    Flip,
    Repeat,
    RepeatGrad,
    RepeatInterleave,
    RepeatInterleaveGrad,
    UniqueConsecutive,
)
from benchmarks.grouping_cases import GroupBy, SegmentSum, Unique, UniquePairs, UniqueWithOption
from benchmarks.segment_cases import SegmentIndex, SegmentReduce, SegmentScan, SegmentSoftmax
from benchmarks.selection_cases import Compress, TrueIndices

_FLIPS = [
    Flip("f32", (8192, 8192), (1,)),
    Flip("f32", (8192, 8192), (0,)),
    Flip("bf16", (32, 4096, 1024), (1,)),
    Flip("bf16", (16384, 8192), (1,)),
    Flip("u8", (256, 512, 512, 3), (2,)),
    Flip("u8", (256, 512, 512, 3), (3,)),
    Flip("f32", (512, 224, 224, 3), (2,)),
    Flip("u8", (1024, 3, 224, 224), (3,)),
    Flip("f16", (8191, 16385), (1,)),
    Flip("f16", (8191, 16385), (0,)),
    Flip("f64", (33554432,), (0,)),
    Flip("f32", (7, 9, 11, 5, 13, 9, 11, 15), (0, 2, 4, 7)),
    Flip("f32", (33554432, 2), (1,)),
]

_REPEATS = [
    Repeat("bf16", (8, 8, 4096, 128), (1, 8, 1, 1)),
    Repeat("f32", (4096, 4096), (2, 2)),
    Repeat("f32", (4194304, 3), (1, 7)),
    Repeat("f32", (1, 1024), (65536, 1)),
    Repeat("f32", (3,), (33554432,)),
    Repeat("bf16", (128, 512, 512, 1), (1, 1, 1, 3)),
    Repeat("f16", (1021, 1023), (11, 13)),
    Repeat("bf16", (64, 64, 7, 7), (2, 2, 12, 12)),
    Repeat("f32", (5, 4, 3, 5, 4, 3, 5, 7), (2, 3, 2, 1, 3, 2, 3, 2)),
    Repeat("bf16", (2097152, 64), (1, 2)),
    Repeat("u8", (256, 512, 512, 1), (1, 1, 1, 3)),
]

_CASTS = [
    Cast("f32", (134217728,), "bf16"),
    Cast("f32", (2047, 50257), "bf16"),
    Cast("bf16", (134217728,), "f32"),
    Cast("f16", (134217728,), "bf16"),
    Cast("f64", (134217728,), "f16"),
    Cast("f32", (134217728,), "i32"),
    Cast("i64", (134217728,), "bf16"),
    Cast("f16", (134217728,), "i64"),
    Cast("f32", (134217728,), "e4m3"),
    Cast("bf16", (134217728,), "e5m2"),
    Cast("u8", (134217727,), "bf16"),
]

_ENCODINGS = [
    UniqueConsecutive("i32", (1, 67108864), mean_run=1, size=67108864),
    UniqueConsecutive("i32", (1, 67108864), mean_run=8, size=9437184),
    UniqueConsecutive("i32", (1, 67108864), mean_run=1000, size=131072),
    UniqueConsecutive("i32", (1, 67108864), mean_run=1000, size=67108864),
    UniqueConsecutive("i64", (1, 33554432), mean_run=8, size=5242880),
    UniqueConsecutive("i32", (4096, 16384), mean_run=8, size=2560),
    UniqueConsecutive("f32", (262144, 256), mean_run=3, size=128),
    UniqueConsecutive("i32", (4194304, 16), mean_run=2, size=16),
    UniqueConsecutive("u8", (256, 1048576), mean_run=300, size=4096),
]

_DECODINGS = [
    RepeatInterleave("f32", (1, 8388608), 8),
    RepeatInterleave("f32", (1, 65536), 1024),
    RepeatInterleave("f32", (1, 65536, 256), 4),
    RepeatInterleave("bf16", (1, 4096, 128), 256),
    RepeatInterleave("bf16", (256, 256, 384), 6),
    RepeatInterleave("f32", (16, 65536), 8, "skewed"),
    RepeatInterleave("f32", (16, 65536), 8, "padded"),
]

_SEGMENTS = [
    SegmentReduce("f32", (1, 2**26), 8, "sum"),
    SegmentReduce("f32", (1, 2**26), 1024, "max"),
    SegmentReduce("f32", (1, 2**26), 2**22, "sum"),
    SegmentReduce("f32", (16, 2**22), 8, "max", skewed=True),
    SegmentReduce("f32", (1, 2**24, 3), 30, "mean"),
    SegmentReduce("f32", (1, 2**23, 8), 16, "max"),
    SegmentReduce("bf16", (1, 2**20, 128), 12, "sum"),
    SegmentReduce("f32", (1, 2**17, 512), 256, "mean"),
    SegmentReduce("f32", (1024, 65536), 50, "argmax"),
    SegmentReduce("f32", (1, 2**23, 8), 16, "logsumexp"),
    SegmentSoftmax("f32", (1, 2**22, 8), 16),
    SegmentSoftmax("f32", (1, 2**25), 100),
    SegmentSoftmax("bf16", (1, 2**20, 64), 256),
    SegmentSoftmax("f32", (16, 2**21), 8, skewed=True),
    SegmentScan("f32", (1, 2**25), 100, "sum"),
    SegmentScan("i32", (4096, 8192), 300, "sum"),
    SegmentScan("f32", (1, 2**19, 64), 50, "sum"),
    SegmentScan("f32", (16, 2**21), 8, "max", skewed=True),
]

_COMPRESSIONS = [
    Compress("f32", (1, 2**26), 0.5),
    Compress("f32", (1, 2**26), 0.01),
    Compress("i32", (100000, 512), 0.15),
    Compress("bf16", (1, 2**20, 256), 0.3),
]

_INVERSES = [
    UniqueWithOption("i32", (1, 2**24), 2**20),
    UniqueWithOption("i32", (4096, 4096), 1000),
    UniqueWithOption("i32", (65536, 128), 50),
    UniqueWithOption("i64", (1, 2**18), 50000),
]

_SUMS = [
    SegmentSum("bf16", (2**20, 512), 2**17),
    SegmentSum("f32", (2**20, 128), 2**17),
    SegmentSum("bf16", (2**17, 2048), 2**14),
    SegmentSum("f32", (2**24,), 1024),
    SegmentSum("f32", (2**23, 3), 2**18, suits_atomics=True),
]

TABLES: list[Case] = [
    *_FLIPS,
    *_REPEATS,
    *(RepeatGrad(*dataclasses.astuple(case)) for case in _REPEATS if case.element != "u8"),
    *_CASTS,
    *_ENCODINGS,
    *_DECODINGS,
    *(
        RepeatInterleaveGrad(*dataclasses.astuple(case))
        for case in _DECODINGS
        if case.layout != "padded"
    ),
    Unique("i32", (1, 16777216), 1048576),
    Unique("i32", (4096, 4096), 1000),
    Unique("i32", (65536, 128), 50),
    *_SEGMENTS,
    SegmentIndex("i32", (4096, 8192), 300),
    SegmentIndex("i32", (1, 2**25), 10),
    *_COMPRESSIONS,
    TrueIndices("bool", (1, 2**28), 0.01),
    TrueIndices("bool", (1, 2**26), 0.5),
    TrueIndices("bool", (4096, 32768), 0.05),
    GroupBy("i32", (1, 196608), 128),
    GroupBy("i32", (1, 2**25), 256),
    GroupBy("i32", (1, 2**24), 65536),
    GroupBy("i32", (4096, 4096), 64),
    *_INVERSES,
    UniquePairs("i32", (1, 2**22, 2), 1500),
    *_SUMS,
]

# The value and the gradient together.
GRADIENTS: list[Case] = [
    *(
        dataclasses.replace(case, gradient=True)
        for case in _SEGMENTS
        if case.element != "i32" and getattr(case, "reduction", "") != "argmax"
        if not (isinstance(case, SegmentScan) and case.reduction != "sum")
    ),
    *(dataclasses.replace(case, gradient=True) for case in _COMPRESSIONS if case.element != "i32"),
    *(dataclasses.replace(case, gradient=True) for case in _SUMS),
]

# Each option, beside the plain call. Those of `unique` are beside the call with `return_inverse`.
OPTIONS: list[tuple[Case, Case]] = [
    *((dataclasses.replace(case, inplace=True), case) for case in _FLIPS),
    *(
        (dataclasses.replace(case, option=option), case)
        for case in _ENCODINGS
        for option in ("where", "return_index", "return_inverse")
    ),
    *((dataclasses.replace(case, starts=True), case) for case in _SEGMENTS),
    *(
        (dataclasses.replace(case, option=option), case)
        for case in _INVERSES
        for option in ("where", "return_index")
    ),
]

# Each is also run with ten times the input. They are too large for a cache to favour them.
SCALING: list[Case] = [
    Flip("f16", (4095, 16384), (1,)),
    Repeat("f32", (2097152, 3), (1, 7)),
    RepeatGrad("f32", (2097152, 3), (1, 7)),
    Cast("f32", (33554432,), "bf16"),
    UniqueConsecutive("i32", (1, 33554432), mean_run=8, size=4718592),
    RepeatInterleave("f32", (1, 4194304), 8),
    RepeatInterleaveGrad("f32", (1, 4194304), 8),
    Unique("i32", (262144, 128), 50),
    SegmentReduce("f32", (1, 2**25), 8, "max"),
    SegmentSoftmax("f32", (1, 2**25), 100),
    SegmentScan("f32", (1, 2**25), 100, "sum"),
    SegmentIndex("i32", (1, 2**25), 10),
    Compress("f32", (1, 2**25), 0.5),
    TrueIndices("bool", (1, 2**26), 0.5),
    GroupBy("i32", (1, 2**24), 256),
    UniqueWithOption("i32", (1, 2**24), 2**20),
    SegmentSum("f32", (2**18, 128), 2**15),
]


def _with_rows_of(length: int) -> list[Case]:
    shape = (2**24 // length, length)
    return [
        Flip("f32", shape, (1,)),
        Repeat("f32", shape, (1, 3)),
        RepeatGrad("f32", shape, (1, 3)),
        Cast("f32", shape, "bf16"),
        UniqueConsecutive("i32", shape, mean_run=2, size=length),
        UniqueConsecutive("u8", shape, mean_run=2, size=length),
        RepeatInterleave("f32", shape, 2),
        RepeatInterleaveGrad("f32", shape, 2),
        Unique("i32", shape, length),
        SegmentReduce("f32", shape, 2, "max"),
        SegmentSoftmax("f32", shape, 2),
        SegmentScan("f32", shape, 2, "sum"),
        SegmentIndex("i32", shape, 2),
        Compress("f32", shape, 0.5),
        TrueIndices("bool", shape, 0.5),
        GroupBy("i32", shape, length),
        UniqueWithOption("i32", shape, length),
    ]


# Each case with short rows, beside the same elements in long ones.
SHORT_ROWS: list[tuple[Case, Case]] = [
    pair for n in (1, 3, 8) for pair in zip(_with_rows_of(n), _with_rows_of(2048), strict=True)
]

SMALL: list[Case] = [
    Flip("f32", (1000,), (0,)),
    Repeat("f32", (1000,), (3,)),
    RepeatGrad("f32", (1000,), (3,)),
    Cast("f32", (1000,), "bf16"),
    UniqueConsecutive("i32", (1, 1000), mean_run=8, size=1000),
    RepeatInterleave("f32", (1, 1000), 2),
    RepeatInterleaveGrad("f32", (1, 1000), 2),
    Unique("i32", (1, 1000), 100),
    SegmentReduce("f32", (1, 1000), 8, "max"),
    SegmentSoftmax("f32", (1, 1000), 8),
    SegmentScan("f32", (1, 1000), 8, "sum"),
    SegmentIndex("i32", (1, 1000), 8),
    Compress("f32", (1, 1000), 0.5),
    TrueIndices("bool", (1, 1000), 0.5),
    GroupBy("i32", (1, 1000), 16),
    UniqueWithOption("i32", (1, 1000), 100),
    SegmentSum("f32", (1000,), 100),
]
