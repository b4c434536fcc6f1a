"""`compress`, its gradient and `true_indices`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import selection_reference as reference
from programs import Cases, if_native, run
from samples import SUB_BYTE, WHOLE_BYTES, assert_same, random_bits, random_mask

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")

# A mask is cut into tiles of up to this many elements.
TILE = 32768


def put_back(values, where, axis=0, **how):
    shape = list(values.shape)
    shape[axis] = where.shape[-1]

    def selected(x):
        return jb.compress(x, where=where, axis=axis, size=values.shape[axis], **how)[0]

    return jax.linear_transpose(selected, jax.ShapeDtypeStruct(shape, values.dtype))(values)[0]


def check(implementation, problems):
    """Each problem is `x, where, axis, size`. Both directions have to keep every bit."""
    with Cases(implementation, "compress") as forward:
        for x, where, axis, size in problems:
            options = {"where": where, "axis": axis, "size": size, "fill_value": 1}
            forward.add(reference.compress(x, **options), jb.compress, x, **options)
    with Cases(implementation, "compress_grad") as backward:
        for x, where, axis, size in problems:
            if x.dtype in (bool, jnp.float8_e8m0fnu):  # One has no transpose, the other no zero.
                continue
            shape = list(x.shape)
            shape[axis] = shape[axis] if size is None else size
            values = random_bits(shape, x.dtype, seed=1)
            backward.add(reference.put_back(values, where, axis), put_back, values, where, axis)


@pytest.mark.codegen
def test_every_dtype_keeps_its_bits(implementation):
    # The XLA form treats all dtypes alike but the narrow floats.
    dtypes = WHOLE_BYTES if implementation == "native" else [bool, jnp.bfloat16, np.complex64]
    where = random_mask((3, 37))
    check(implementation, [(random_bits((3, 37), dtype), where, 1, 26) for dtype in dtypes])


def test_any_axis_with_a_mask_for_each_row_or_for_all(implementation):
    x = random_bits((2, 3, 5, 7), np.int16)
    masks = {0: (2,), 1: (2, 3), 2: (5,), -2: (2, 1, 5), -1: (1, 1, 1, 7)}
    check(implementation, [(x, random_mask(shape), axis, None) for axis, shape in masks.items()])


def test_size_cuts_or_pads_and_the_count_stays_true(implementation):
    x, where = random_bits((2, 40, 3), np.float32), random_mask((2, 40))
    check(implementation, [(x, where, 1, size) for size in (0, 1, 100_001)])


def test_empty_rows_batches_and_slices(implementation):
    problems = [((3, 0), 2), ((0, 4), None), ((2, 4, 0), 3), ((2, 0, 3), None)]
    check(
        implementation,
        [(np.zeros(shape, np.float32), random_mask(shape[:2]), 1, n) for shape, n in problems],
    )


def long_masks():
    """Rows that keep everything, nothing, half, few, and only their ends."""
    for length in (TILE - 1, TILE, 5 * TILE + 1):
        rows = [random_mask(length, kept) for kept in (1, 0, 0.5, 0.001)]
        yield np.stack([*rows, np.arange(length) % (length - 1) == 0])


def test_rows_of_many_tiles():
    dtypes = np.uint8, np.float64, np.float32
    problems = [
        (random_bits(where.shape, dtype), where, 1, size)
        for where, dtype in zip(long_masks(), dtypes, strict=True)
        for size in (None, 10_001)
    ]
    shared = random_bits((3, 2 * TILE + 1), np.int16), random_mask(2 * TILE + 1), 1, None
    check("native", [*problems, shared])


def test_slices_of_any_width_and_many_short_rows():
    shapes = [(2, TILE + 1, 3), (2, 5001, 16), (1, 300, 1001), (2, 5, 70_001), (70_001, 3, 1)]
    check(
        "native",
        [(random_bits(shape, np.uint8), random_mask(shape[:2]), 1, None) for shape in shapes],
    )


def test_dtypes_without_a_kernel_fall_back_to_xla():
    where = random_mask(7)
    with Cases(None, None) as cases:
        for dtype in SUB_BYTE[::4]:
            x = random_bits((7, 3), dtype)
            cases.add(reference.compress(x, where), jb.compress, x, where=where)


def test_prng_keys_move_whole(implementation):
    def program(data, where):
        keys = jax.random.wrap_key_data(data, impl="rbg")
        values, count = jb.compress(keys, where=where, axis=-1, implementation=implementation)
        assert values.dtype == keys.dtype
        return jax.random.key_data(values), count

    data, where = random_bits((2, 5, 4), np.uint32), random_mask((2, 5))
    values, count = run(program, data, where, calls=if_native(implementation, "compress"))
    assert_same(values, reference.compress(data, where, 1)[0])
    assert count.tolist() == where.sum(1).tolist()


def test_padding_gives_its_cotangent_to_the_fill_value_alone_without_stalling(implementation):
    def backward(x, fill, cotangent):
        def values(x, fill):
            options = {"size": 1001, "fill_value": fill, "implementation": implementation}
            return jb.compress(x, where=x > 1, **options)[0]

        return jax.vjp(values, x, fill)[1](cotangent)

    x, cotangent = np.array([np.nan, 2, 0], jnp.bfloat16), np.ones(1001, jnp.bfloat16)
    calls = if_native(implementation, "compress_grad")
    x_bar, fill_bar = run(backward, x, x[1], cotangent, calls=calls)
    assert (x_bar.tolist(), fill_bar.item()) == ([0, 1, 0], 1000)


def add_indices(cases, mask, size=None):
    cases.add(reference.true_indices(mask, size), jb.true_indices, mask, size=size)


def test_true_indices_of_any_shape_and_size(implementation):
    problems = [((1,), None), ((2, 1, 3, 40), 27), ((2, 40), 0), ((2, 40), 100_001), ((3, 0), 2)]
    with Cases(implementation, "true_indices") as cases:
        for shape, size in [*problems, ((0, 4), None)]:
            add_indices(cases, random_mask(shape), size)


def test_true_indices_of_many_tiles_and_of_many_rows():
    with Cases("native", "true_indices") as cases:
        for mask in [*long_masks(), random_mask((70_001, 3)), random_mask((301, 1000))]:
            add_indices(cases, mask)
            add_indices(cases, mask, mask.shape[1] // 3)
