"""`unique_consecutive` and `unique`, which share their arguments and results."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from programs import Cases, if_native, run
from samples import (
    COMPLEX,
    FLOATS,
    NUMBERS,
    assert_same,
    random_bits,
    random_counts,
    random_mask,
    random_runs,
    small_integers,
)

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")

REFERENCES = {jb.unique_consecutive: reference.encode, jb.unique: reference.unique}
both = pytest.mark.parametrize("function", REFERENCES)
# The XLA form of `unique` is a sort and that of the encoder. It is slow to compile, so most tests
# spare it.
distinct_forms = pytest.mark.parametrize(
    ("function", "implementation"),
    [(jb.unique_consecutive, "native"), (jb.unique_consecutive, "xla"), (jb.unique, "native")],
)


def add(cases, function, x, index=False, inverse=False, **options):
    runs = REFERENCES[function](x, **options)
    if cases.target:
        has_parts = x.size != runs.inverse.size
        cases.target = function.__name__ + "_parts" * has_parts
    expected = [*runs[:3]] + [runs.index] * index + [runs.inverse] * inverse
    cases.add(expected, function, x, return_index=index, return_inverse=inverse, **options)


@pytest.fixture
def cases(implementation):
    return Cases(implementation, "unique_consecutive")


@distinct_forms
@pytest.mark.codegen
def test_every_dtype_compares_by_value_and_keeps_its_bits(cases, function):
    with cases:
        for dtype in NUMBERS:
            add(cases, function, random_runs((21, 15), dtype), fill_value=1)


def test_equal_nan_joins_neighbouring_nans_of_any_payload(cases):
    with cases:
        for dtype in FLOATS:
            add(cases, jb.unique_consecutive, random_runs(301, dtype), equal_nan=True)


def test_unique_can_keep_nans_apart_in_their_original_order(cases):
    with cases:
        for dtype in FLOATS[::2]:
            add(cases, jb.unique, random_runs(301, dtype), equal_nan=False, index=True)


@both
@pytest.mark.parametrize("equal_nan", [False, True])
def test_complex_number_is_nan_if_either_part_is(function, equal_nan):
    with Cases(None, None) as cases:
        x = random_runs((2, 500), COMPLEX[equal_nan], mean_length=2)
        add(cases, function, x, equal_nan=equal_nan, inverse=True, fill_value=1j)


@both
def test_every_combination_of_options(cases, function):
    x, mask = random_runs((9, 16), np.float32, 2), random_mask((9, 16))
    with cases:
        for where, index, inverse in itertools.product((None, mask), (False, True), (False, True)):
            add(cases, function, x, index, inverse, where=where, size=6, fill_value=-1)


@distinct_forms
def test_size_cuts_or_pads_and_num_runs_stays_true(cases, function):
    x = random_runs((2, 40), np.int16)
    with cases:
        for size in (0, 1, 100_001):
            add(cases, function, x, True, True, size=size, fill_value=-7)
        add(cases, function, x, size=100_001, fill_value=-7)


@distinct_forms
def test_mask_broadcasts(cases, function):
    """The data has each dtype's largest value, which `unique` also uses for masked elements."""
    with cases:
        add(cases, function, random_runs((2, 3, 20), np.uint8), where=random_mask(20))
        add(cases, function, random_runs((2, 3, 20), bool), where=random_mask((3, 1), 0.5))
        add(cases, function, random_runs((2, 20), np.int32), where=False)


@both
def test_empty_rows_and_batches(cases, function):
    with cases:
        for shape, size in [((3, 0), None), ((3, 0), 2), ((0,), 2), ((0, 4), None), ((2, 0, 4), 5)]:
            x = np.zeros(shape, np.float32)
            add(cases, function, x, True, True, size=size, fill_value=5, where=x == 0)


@distinct_forms
def test_any_rank(cases, function):
    with cases:
        for shape in [(1,), (4, 1), (2, 1, 2, 1, 2, 1, 2, 1, 3, 7)]:
            add(cases, function, random_runs(shape, np.int8), inverse=True)


def test_runs_that_span_many_tiles(cases):
    with cases:
        for dtype, mean_length in [(np.uint8, 2), (np.float32, 50_000), (np.int64, 300)]:
            x = random_runs((2, 300_001), dtype, mean_length)
            add(cases, jb.unique_consecutive, x, True, True, equal_nan=True)


def test_masks_and_cuts_in_rows_of_many_tiles(cases):
    x = random_runs((3, 200_003), np.int16, 40)
    where = np.stack([random_mask(200_003), np.arange(200_003) > 150_000, np.zeros(200_003, bool)])
    with cases:
        for size in (1000, 250_000):
            add(cases, jb.unique_consecutive, x, True, True, where=where, size=size, fill_value=3)


def test_one_run_holds_a_whole_row(cases):
    with cases:
        add(cases, jb.unique_consecutive, np.full((2, 1_000_001), 7, np.int8), size=3)


def test_many_rows_shorter_than_a_warp(cases):
    with cases:
        for shape in [(70_001, 3), (9001, 31)]:
            x = random_runs(shape, np.float16)
            add(cases, jb.unique_consecutive, x, True, True, where=random_mask(shape))


def test_unique_on_both_sides_of_what_one_block_sorts():
    with Cases("native", "unique") as cases:
        for dtype in (np.uint8, np.float32, np.int64):
            for length in (4096, 4097):
                x = random_runs((2, length), dtype)
                add(cases, jb.unique, x, size=3000)
                add(cases, jb.unique, x, True, True, size=20_000, where=random_mask(x.shape))


@pytest.mark.parametrize("with_places", [False, True])
def test_unique_of_long_rows_keeps_the_first_bits_of_every_dtype(with_places):
    """Among the floats are zeros of both signs and NaNs of several payloads."""
    with Cases("native", "unique") as cases:
        for i, dtype in enumerate(NUMBERS):
            x = random_runs((3, 13_001), dtype)
            where = random_mask(x.shape) if i % 2 == with_places else None
            add(cases, jb.unique, x, with_places, with_places, where=where, size=99, fill_value=1)


def test_unique_of_long_rows_with_every_combination_of_options():
    x, mask = random_runs((2, 20_001), np.float32, 2), random_mask((2, 20_001))
    with Cases("native", "unique") as cases:
        for where, *flags, equal_nan in itertools.product((None, mask), *[(False, True)] * 3):
            add(cases, jb.unique, x, *flags, where=where, equal_nan=equal_nan, size=2000)


def test_unique_of_long_rows_whose_keys_differ_in_any_bytes():
    """A radix sort skips the bytes in which all keys agree. Here that differs from row to row."""
    varying = np.uint64([0, 0xFF, 0xFFFFF, 0xFF00FF00, 0xF << 60, 0x101 << 31, 2**64 - 1])
    words = random_bits((len(varying), 30_001), np.uint64) & varying[:, None] | np.uint64(1 << 20)
    with Cases("native", "unique") as cases:
        for x in (words.view(np.int64), words.astype(np.uint32), words.view(np.float64)):
            add(cases, jb.unique, x)
            add(cases, jb.unique, x, True, True, size=10_000)
        add(cases, jb.unique, small_integers(30_001, np.int32), inverse=True)


def test_unique_of_long_rows_of_many_values():
    where = np.stack([np.arange(100_001) > 99_000, np.zeros(100_001, bool)])
    with Cases("native", "unique") as cases:
        add(cases, jb.unique, random_bits((2, 100_001), np.float16), size=70_000)
        add(cases, jb.unique, random_bits(100_001, np.int16), True, True)
        add(cases, jb.unique, random_bits((2, 100_001), np.float32), True, True, where=where)
        add(cases, jb.unique, random_bits((2, 100_001), np.int32), inverse=True, size=0)


def random_parts(shape, dtype, mean_length=3):
    """Keys along axis 1 that come again, in runs, and of which some differ in one part only."""
    rng, pool = np.random.default_rng(0), random_runs((40, *shape[2:]), dtype, 1)
    flat = pool.reshape(40, -1)
    is_own = np.arange(flat.shape[1]) == rng.integers(flat.shape[1], size=(20, 1))
    flat[1::2] = np.where(is_own, flat[1::2], flat[::2])
    run = np.cumsum(rng.random(shape[:2]) < 1 / mean_length).reshape(shape[:2])
    return pool[rng.integers(40, size=run.size + 1)[run]]


@both
@pytest.mark.parametrize("length", [45, 9001])
def test_keys_of_several_parts_of_every_dtype(function, length):
    with Cases("native", function.__name__) as cases:
        for i, dtype in enumerate(NUMBERS):
            for parts in {max(16 // dtype.itemsize - 1, 2), 16 // dtype.itemsize, 2}:
                x, places = random_parts((3, length, parts), dtype), (i + parts) % 2 == 0
                options = {"equal_nan": parts == 2, "size": 50, "fill_value": 1}
                where = random_mask(x.shape[:2]) if i % 3 == 0 else None
                add(cases, function, x, places, places, axis=1, where=where, **options)


@both
def test_keys_of_several_parts_in_rows_of_any_length(function):
    with Cases("native", function.__name__) as cases:
        for shape in [(9001, 3, 2), (2, 4096, 4), (2, 4097, 4), (2, 100_003, 3)]:
            add(cases, function, random_parts(shape, np.float32), True, True, axis=1)
        add(cases, function, random_bits((50_001, 2), np.int64), inverse=True, axis=0)
        add(cases, function, small_integers((50_001, 4), np.int32), True, axis=0, size=999)


@both
def test_all_axes_after_axis_make_up_a_key(cases, function):
    x, where = random_parts((2, 30, 2, 1, 2), np.float16), random_mask(30)
    with cases:
        add(cases, function, x, True, True, axis=-4, where=where, equal_nan=False, fill_value=3)
        add(cases, function, x[0, :, :1, :, :1], axis=0, size=40)


@both
def test_keys_that_are_wide_complex_or_empty_fall_back_to_xla(function):
    problems = [((2, 60, 19), np.int8), ((2, 60, 2), np.complex64)]
    with Cases(None, None) as cases:
        for shape, dtype in problems:
            where = random_mask(shape[:2])
            add(cases, function, random_parts(shape, dtype), True, True, axis=1, where=where)
        add(cases, function, np.zeros((2, 4, 0), np.int8), True, True, axis=1)
        add(cases, function, np.zeros((2, 0, 3), np.int8), True, True, axis=1, size=2)


def test_distinct_rows_are_numpys():
    x = small_integers((500, 3), np.int32)
    values, index, inverse, counts = np.unique(x, True, True, True, axis=0)
    expected = [values, *map(np.int32, (counts, len(values), index, inverse.ravel()))]
    options = {"size": len(values), "return_index": True, "return_inverse": True}
    with Cases("native", "unique_parts") as cases:
        cases.add(expected, jb.unique, x, axis=0, **options)


def test_padding_of_keys_of_several_parts_gives_its_cotangent_to_the_fill_value():
    def loss(x, fill):
        return (jb.unique(x, axis=0, fill_value=fill).values * weights).sum()

    x, weights = np.float32([[2, 1], [1, 3], [2, 1]]), np.float32([[1, 2], [4, 8], [16, 32]])
    x_bar, fill_bar = run(jax.grad(loss, (0, 1)), x, np.float32(0), calls=["unique_parts"])
    assert (x_bar.tolist(), fill_bar) == ([[4, 8], [1, 2], [0, 0]], 48)


def test_decoding_an_encoding_gives_the_rows_back(implementation):
    def round_trip(x):
        values, counts, _ = jb.unique_consecutive(x, implementation=implementation)
        return jb.repeat_interleave(values, counts, -1, size=100_003, implementation=implementation)

    x = random_runs((3, 100_003), np.int32, 9)
    calls = if_native(implementation, "unique_consecutive", "repeat_interleave")
    assert_same(run(round_trip, x, calls=calls), x)


@both
def test_values_have_the_derivative_of_a_gather(implementation, function):
    x, where = small_integers((2, 9), np.float32) // 3, random_mask((2, 9))
    weights = random_counts((2, 1000), 8, jnp.bfloat16)

    def loss(x, fill):
        runs = function(x, where=where, size=1000, fill_value=fill, implementation=implementation)
        return (runs.values * weights).sum()

    calls = if_native(implementation, function.__name__)
    gradients = run(jax.grad(loss, (0, 1)), x.astype(jnp.bfloat16), np.float32(3), calls=calls)
    index = REFERENCES[function](x, where=where, size=1000).index
    expected = np.zeros((2, 10))
    np.add.at(expected, ([[0], [1]], index), weights.astype(np.float64))
    assert_same(gradients[0], expected[:, :9].astype(jnp.bfloat16))
    assert_same(gradients[1], expected[:, 9].sum().astype(jnp.bfloat16).astype(np.float32))


def test_cotangent_of_the_padding_never_reaches_x(cases):
    def backward(x, cotangent, **options):
        return jax.vjp(lambda x: jb.unique_consecutive(x, **options).values, x)[1](cotangent)

    x, cotangent = np.array([1, 1, 2], np.float32), np.array([5, 6, np.nan], np.float32)
    with cases:
        cases.add(np.array([5, 0, 6], np.float32), backward, x, cotangent)


@both
def test_size_is_read_anew_from_an_object_that_stands_for_an_integer(function):
    class Size:
        def __index__(self):
            return self.value

    x, size = np.ones(3, np.int32), Size()
    for size.value in (2, 5):
        assert function(x, size=size).values.shape == (size.value,)
    assert function(x, size=np.array(2)).values.shape == (2,)
