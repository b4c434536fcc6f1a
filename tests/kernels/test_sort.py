"""`unique`: the network, and the radix sorts with every option, length and kind of key."""

import itertools
import math

import numpy as np
import pytest
import reference
from samples import BOOL, FLOATS, NUMBERS, assert_same, bits, edge_values, random_bits, random_runs

from jax_baracuda._ops.unique import Unique

# Whether there is a mask, an index and an inverse.
OPTIONS = list(itertools.product([False, True], repeat=3))
PLAIN, ALL_OPTIONS = OPTIONS[0], OPTIONS[-1]


def check(kernels, x, size, options, where=None, equal_nan=None):
    """`x` is `[rows, N]`, or `[rows, N, K]` if its keys have parts. What is not given is drawn."""
    masked, index, inverse = options
    where = kernels.mask(x.shape[:2]) if masked and where is None else where
    equal_nan = kernels.chance(0.5) if equal_nan is None else equal_nan
    fill = random_bits(kernels.pick([(), x.shape[:1]]), x.dtype)
    op = Unique("native", size, equal_nan, *options, x.ndim == 3)
    results = kernels.call(op, x, fill, *[where] * masked)
    runs = reference.unique(x, size, where, fill, equal_nan, axis=1)
    names = ["values", "counts", "num_runs"] + ["index"] * index + ["inverse"] * inverse
    for name, result in zip(names, results, strict=True):
        assert_same(result, getattr(runs, name), f"{name} of {x.dtype}{x.shape}, {op}")


def draw_elements(kernels, count, dtype):
    """Of the whole range or a narrow one, distinct or repeated, and alike in some bytes."""
    seed, dtype = int(kernels.rng.integers(2**31)), np.dtype(dtype)
    if dtype == BOOL or kernels.chance(0.15):
        return random_runs((count,), dtype, kernels.pick([1, 1, 50]), seed)
    drawn = bits(random_bits(count + 2, dtype, seed))
    base, words = kernels.pick([drawn[:1], bits(edge_values(dtype))[[seed % 12]]]), drawn[2:]
    varying = (kernels.rng.random(dtype.itemsize) < 0.5).astype(np.uint8) * np.uint8(255)
    spread = kernels.pick([1, 3, 200, 3000, 100_000])
    nearby = base + kernels.rng.integers(-spread, spread, count).astype(words.dtype)
    words = kernels.pick([words, nearby, base ^ (words & varying.view(words.dtype))])
    if kernels.chance(0.5):
        words = kernels.rng.choice(words[: kernels.length(count)], count)
    if kernels.chance(0.2):
        words[kernels.rng.integers(count, size=3)] = kernels.rng.choice(bits(edge_values(dtype)), 3)
    return words.view(dtype)


def draw_keys(kernels, rows, length, dtype):
    """Up to three stretches of rows, each with a range of its own."""
    stretches = np.array_split(range(rows), min(rows, 3))
    keys = [draw_elements(kernels, len(each) * length, dtype) for each in stretches]
    return np.concatenate(keys).reshape(rows, length)


def draw_parts(kernels, rows, length, parts, dtype):
    """Each part comes from few values, so keys tie in their first parts, and some in all."""
    pools = draw_keys(kernels, parts, kernels.pick([2, 5, 100]), dtype)
    keys = np.stack([kernels.rng.choice(pool, rows * length) for pool in pools], -1)
    if kernels.chance(0.5):
        keys[:, kernels.rng.integers(parts)] = draw_elements(kernels, rows * length, dtype)
    if kernels.chance(0.5):
        keys = keys[kernels.rng.integers(len(keys) // 3 + 1, size=len(keys))]
    return keys.reshape(rows, length, parts)


def draw_size(kernels, length):
    return kernels.pick([length, length, length, kernels.length(length), 2 * length + 5, 1, 0])


def test_sorted_rows_match_numpy(kernels):
    """Every dtype meets every level of the network, with few values or with many."""
    for seed, (dtype, level) in enumerate(itertools.product(NUMBERS, range(13))):
        longest = min(2**level, 2048 if dtype.itemsize == 8 else 4096)
        length = kernels.pick([longest, longest // 2 + 1, max(longest - 3, 1)])
        shape = (kernels.pick([1, 3, min(9000 // length + 1, 1100)]), length)
        x = kernels.pick([random_bits(shape, dtype, seed), random_runs(shape, dtype, 1, seed)])
        size = kernels.pick([length, length, kernels.length(length), 16384 // shape[0], 0])
        check(kernels, x, size, PLAIN)
    kernels.assert_reached("sorts")


def test_short_rows_with_options_match_numpy(kernels):
    for dtype, options in itertools.product(NUMBERS, OPTIONS[1:]):
        for length in [kernels.length(16), kernels.pick([kernels.length(4095), 2049, 4096])]:
            rows = kernels.pick([1, 3, 5000 // length + 1])
            check(
                kernels,
                draw_keys(kernels, rows, length, dtype),
                draw_size(kernels, length),
                options,
            )
    kernels.assert_reached("short sorts with options")


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_short_rows_of_mostly_repeats_match_numpy(kernels, dtype):
    """`size` promises repeats, and some rows break the promise. Some have the last ordinal."""
    for options in OPTIONS:
        length = kernels.pick([65, 128, 129, 513, 4096, int(kernels.rng.integers(65, 4097))])
        rows, size = kernels.pick([1, 3, 5000 // length + 1]), kernels.length(length // 2 - 1)
        x = draw_keys(kernels, rows, length, dtype)
        pool = np.concatenate([x.ravel()[:size], edge_values(dtype)])
        x[::2] = kernels.rng.choice(pool[kernels.rng.integers(len(pool)) :], x[::2].shape)
        x = np.roll(x, kernels.pick([0, 1]), 0) if rows > 1 else x
        size = kernels.pick([length // 2, min(size, length // 2), 0])
        check(kernels, x, size, options, equal_nan=True)
    kernels.assert_reached("hashed sorts")


@pytest.mark.parametrize("dtype", ["u4", "i8"])
def test_full_hash_tables_keep_the_smallest_keys(kernels, dtype):
    """All the keys differ, by strides that a plain product would crowd together."""
    for length, stride in itertools.product([65, 1000, 4096], [1, 2**16, 832_040]):
        x = np.iinfo(dtype).max - kernels.rng.permutation(length).astype(dtype) * stride
        check(kernels, x[None], length // 2, (False, True, True))
    kernels.assert_reached("hashed sorts")


def test_masked_keys_are_told_from_those_that_sort_last(kernels):
    """The network gives both the last ordinal."""
    for dtype, length in itertools.product(["u1", "i2", "u4", "i8", "f4"], [5, 33, 500, 2048]):
        last = np.nan if dtype == "f4" else np.iinfo(dtype).max
        x = kernels.rng.choice(np.array([0, 7, last], dtype), (4100 // length + 1, length))
        where = kernels.rng.random(x.shape) < kernels.rng.random((len(x), 1)) ** 2
        for options in OPTIONS[4::3]:
            check(kernels, x, kernels.pick([2, 3, 4, length]), options, where, equal_nan=True)


def test_short_plain_rows_that_the_network_cannot_take(kernels):
    for dtype in NUMBERS:
        length = kernels.pick([2049, 4096]) if dtype.itemsize == 8 else kernels.length(4095)
        size = length if dtype.itemsize == 8 else 16_385
        check(kernels, draw_keys(kernels, 2, length, dtype), size, PLAIN)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_long_rows_match_numpy(kernels, dtype):
    for options in [PLAIN, *OPTIONS]:
        rows, length = kernels.pick([(1, 4097), (3, 4097), (2, 6144), (1, 6145), (1, 20_001)])
        check(kernels, draw_keys(kernels, rows, length, dtype), draw_size(kernels, length), options)
    for options in [kernels.pick(OPTIONS[::4]), kernels.pick(OPTIONS)]:
        length = kernels.pick([65_536, 100_001])
        check(kernels, draw_keys(kernels, 1, length, dtype), draw_size(kernels, length), options)
    kernels.assert_reached("long sorts")


@pytest.mark.parametrize("options", [PLAIN, ALL_OPTIONS], ids=["plain", "options"])
def test_row_of_more_tiles_than_a_block_looks_back_over(kernels, options):
    """Most keys of the skewed row share their top digits, and the others stretch its range."""
    spread = random_bits((1, 220_001), np.int64)
    skewed = np.where(spread % 100 == 0, spread, spread % 70_000)
    for x in [spread.astype(np.int32), skewed]:
        check(kernels, x, 200_000, options, spread % 9 != 0 if options[0] else None)


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8"])
def test_wide_keys_whose_highest_digit_spreads_them(kernels, dtype):
    """One row has a bin of equal keys that differ in their bits, and one no room for its keys."""
    for length, options in [(4097, PLAIN), (30_000, ALL_OPTIONS), (300_001, OPTIONS[2])]:
        x = kernels.rng.choice(random_bits(length // 3, dtype), (3, length))
        x[1, ::200] = kernels.rng.choice(edge_values(x.dtype), len(x[1, ::200]))
        x[2, -4097:] = x[2, 0]
        check(kernels, x, length // 3, options)
    pairs = kernels.rng.choice(random_bits((9000, 2), np.int32), (2, 20_000))
    pairs[1, :, 0] %= 100
    check(kernels, pairs, 9000, ALL_OPTIONS)
    kernels.assert_reached("shortcuts")


def test_cells_of_a_bin_on_both_sides_of_being_crowded(kernels):
    """Each bin has one cell of many keys with few values, and any others in cells of their own."""
    parts = []
    for digit, (crowd, others) in enumerate(itertools.product([2, 96, 97, 1500], [0, 30, 2000])):
        cells = np.concatenate([np.full(crowd, 2047), np.arange(others)]).astype(np.uint64)
        low = kernels.rng.choice(random_bits(40, "u8") >> np.uint64(19), len(cells))
        parts.append(np.uint64(21 * digit) << np.uint64(56) | cells << np.uint64(45) | low)
    x = kernels.rng.permutation(np.concatenate(parts))
    for options in [PLAIN, (False, True, True)]:
        check(kernels, x[None], len(x), options)
    kernels.assert_reached("shortcuts")


@pytest.mark.parametrize("fullest", [4095, 4096, 4097])
def test_one_pass_runs_if_a_block_can_sort_each_bin(kernels, fullest):
    """Further passes would leave the keys in the second half of the workspace too."""
    if kernels.platform == "cpu":
        pytest.skip("only CUDA has this shortcut")
    digits = np.repeat(np.uint64([0, 1, 7, 200, 255]), [1, 2, 513, 2049, fullest])
    x = kernels.rng.permutation(digits << np.uint64(40) | random_bits(len(digits), "u4"))
    kernels.workspaces = []
    check(kernels, x[None], len(x), PLAIN)
    second = kernels.workspaces[0][0, x.nbytes : 2 * x.nbytes].view(np.uint64)
    assert np.isin(x, second).all() == (fullest > 4096)


@pytest.mark.parametrize(
    ("dtype", "parts"), [("float8_e5m2", ()), ("f4", ()), ("i8", ()), ("i2", (2,))]
)
def test_rows_of_large_tiles_and_windows(kernels, dtype, parts):
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    x = random_bits((1, 2**22 + 7, *parts), dtype)
    check(kernels, x, 3_000_000, ALL_OPTIONS)
    check(kernels, x[:, : 2**21].reshape(2, -1, *parts), 100_000, PLAIN)
    check(kernels, x[:, : 250 * 5001].reshape(250, -1, *parts), 5001, ALL_OPTIONS)
    kernels.assert_reached("windows")


def draw_box(kernels, shape, dtype, extents):
    """Keys that reach all the sides of a box, which lies at an end of the range or across zero."""
    info, parts = np.iinfo(dtype), []
    for extent in extents:
        low = kernels.pick([info.min, info.max - extent + 1, max(-(extent // 2), info.min)])
        offsets = kernels.rng.integers(extent, size=shape)
        offsets = kernels.pick([offsets, np.sort(offsets), offsets // kernels.length(extent)])
        offsets.flat[kernels.rng.choice(offsets.size, 2, replace=False)] = 0, extent - 1
        parts.append(offsets.astype(dtype) + np.array(low, dtype))
    return np.stack(parts, -1) if len(parts) > 1 else parts[0]


@pytest.mark.parametrize(
    ("dtype", "extents"),
    [
        ("u1", [256]),
        ("i1", [3, 1, 200]),
        ("i2", [5, 4, 3, 2]),
        ("i4", [1]),
        ("i4", [4097]),
        ("i4", [70, 60]),
        ("u4", [9, 9, 9]),
        ("i8", [4000]),
        ("u8", [2, 2000]),
    ],
    ids=str,
)
def test_keys_in_a_small_box_are_counted(kernels, dtype, extents):
    """A row's cells come first in the workspace, and so few have a line each."""
    if kernels.platform == "cpu":
        pytest.skip("only CUDA takes a census")
    x = draw_box(kernels, (1, 3_600_001), dtype, extents)
    kernels.workspaces = []
    check(kernels, x, 5000, PLAIN)
    (workspace,), kernels.workspaces = kernels.workspaces, None
    keys = x.reshape(x.shape[1], -1)
    cells = np.ravel_multi_index((keys - keys.min(0)).view(f"u{x.itemsize}").T.astype(int), extents)
    counts = np.bincount(cells, minlength=math.prod(extents)).astype(np.int32)
    assert_same(workspace[0, : 32 * counts.nbytes].view(np.int32)[::32], counts)

    for shape, options in [((2, 1_800_001), kernels.pick(OPTIONS)), ((220, 16_390), ALL_OPTIONS)]:
        size = kernels.pick([math.prod(extents) // 2, 5000, shape[1] + 9])
        check(kernels, draw_box(kernels, shape, dtype, extents), size, options)
    kernels.assert_reached("censuses")


@pytest.mark.parametrize(
    "extents", [[1_800_001], [1_800_002], [2**32], [1341, 1342], [2**16] * 4], ids=str
)
def test_boxes_around_the_largest_that_is_counted(kernels, extents):
    """A row may have a cell for each key. The volume of the last box wraps around to zero."""
    if kernels.platform == "cpu":
        pytest.skip("only CUDA takes a census")
    check(
        kernels,
        draw_box(kernels, (2, 1_800_001), "i4", extents),
        900_000,
        (True, len(extents) > 1, True),
    )


def test_inverse_of_windows_that_are_sorted_twice(kernels):
    if kernels.platform == "cpu":
        pytest.skip("only the CUDA kernels change at this size")
    check(
        kernels,
        random_bits((1, 2**25 + 77), "float8_e4m3fn"),
        200,
        (False, False, True),
        equal_nan=True,
    )
    kernels.assert_reached("windows that are sorted twice")


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_keys_with_parts_match_numpy(kernels, dtype):
    most = 16 // dtype.itemsize
    for parts in [2, most, *(kernels.pick(range(2, most + 1)) for _ in range(2))]:
        for length in [kernels.length(16), kernels.length(4095), kernels.pick([4096, 4097, 6145])]:
            rows = kernels.pick([1, 2, 2000 // length + 1]) if length < 4096 or parts < 4 else 1
            x = draw_parts(kernels, rows, length, parts, dtype)
            check(kernels, x, draw_size(kernels, length), kernels.pick(OPTIONS))


def test_keys_with_parts_in_rows_of_many_tiles(kernels):
    for dtype, parts in [(np.uint8, 3), (np.float16, 2), (np.int32, 4), (np.float64, 2)]:
        x = draw_parts(kernels, 1, 70_001, parts, dtype)
        check(kernels, x, draw_size(kernels, 70_001), kernels.pick(OPTIONS))


@pytest.mark.parametrize(("dtype", "parts"), [("i1", 2), ("u1", 4), ("i2", 4), ("i4", 2)])
def test_integer_parts_that_fill_a_word_keep_their_order_and_signs(kernels, dtype, parts):
    for options in [PLAIN, ALL_OPTIONS] * 3:
        x = draw_parts(kernels, kernels.pick([1, 2]), 7001, parts, np.dtype(dtype))
        check(kernels, x, draw_size(kernels, 7001), options)


@pytest.mark.parametrize(
    ("dtype", "parts"), [("i4", 3), ("i2", 3), ("f4", 2), ("i8", 2), ("i4", 0)]
)
def test_rows_that_differ_in_the_bytes_that_need_sorting(kernels, dtype, parts):
    shape = (9001, parts) if parts else (9001,)
    x = np.stack([kernels.rng.integers(2**bits, size=shape) for bits in (7, 15, 1, 23, 7, 15)])
    for options in (PLAIN, ALL_OPTIONS):
        check(kernels, x.astype(dtype), 9001, options)


@pytest.mark.parametrize("equal_nan", [False, True])
def test_first_zero_and_first_nan_keep_their_bits(kernels, equal_nan):
    shapes = [(9, 7), (3, 300), (2, 6500), (9, 7, 2), (1, 6500, 2)]
    for seed, (dtype, shape) in enumerate(itertools.product(FLOATS, shapes)):
        x = random_runs(shape, dtype, 1, seed)
        for options in [kernels.pick(OPTIONS[::4]), ALL_OPTIONS]:
            check(kernels, x, kernels.pick([shape[1], 12]), options, equal_nan=equal_nan)


def test_rows_that_are_all_masked_or_all_alike(kernels):
    for shape in [(4, 5), (4, 1000), (4, 7000), (4, 1000, 2), (4, 7000, 2)]:
        x = random_bits(shape, np.float32)
        x[2], x[3] = 5, np.nan
        where = np.ones(shape[:2], bool)
        where[0], where[1, :-1] = False, False
        for options in OPTIONS[4::3]:
            check(kernels, x, shape[1], options, where)
            check(kernels, x, 3, options, np.zeros_like(where))
