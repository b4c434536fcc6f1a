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
        is_plain = not (index or inverse) and options.get("where") is None
        is_short = x.shape[-1] <= (2048 if x.itemsize == 8 else 4096)
        sorts = function is jb.unique and is_plain and is_short and options.get("size", 0) <= 16384
        cases.target = "unique" if sorts else "unique_consecutive"
    expected = [*runs[:3]] + [runs.index] * index + [runs.inverse] * inverse
    cases.add(expected, function, x, return_index=index, return_inverse=inverse, **options)


@pytest.fixture
def cases(implementation):
    return Cases(implementation, "unique_consecutive")


@distinct_forms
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


def test_unique_on_both_sides_of_what_its_kernel_sorts():
    with Cases("native", "unique") as cases:
        for dtype, longest in [(np.uint8, 4096), (np.float32, 4096), (np.int64, 2048)]:
            for length in (longest, longest + 1):
                add(cases, jb.unique, random_runs((2, length), dtype), size=3000)
        for size in (16384, 16385):
            add(cases, jb.unique, random_runs((2, 9), np.float16), size=size, equal_nan=False)


def test_unique_after_xlas_sort_keeps_the_bits_of_every_dtype():
    with Cases("native", "unique") as cases:
        for dtype in NUMBERS:
            add(cases, jb.unique, random_runs((21, 15), dtype), size=16385, fill_value=1)


def test_unique_of_long_rows():
    with Cases("native", "unique") as cases:
        add(cases, jb.unique, random_bits((2, 100_001), np.float16), size=70_000)
        add(cases, jb.unique, random_bits(100_001, np.int16), True, True)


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

    calls = if_native(implementation, "unique_consecutive")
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
