import functools
import itertools

import exact_cast
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import Cases, if_native, pull_back, run
from samples import FLOATS, NUMBERS, assert_same, random_bits

import jax_baracuda as jb
from jax_baracuda._numerics.convert import convert
from jax_baracuda._numerics.machine import Machine

pytestmark = [pytest.mark.codegen, pytest.mark.usefixtures("device")]


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_every_pair_is_exact_in_both_implementations(source):
    """Takes all values of a narrow source, and those at the rounding boundaries of a wide one."""
    if source.itemsize <= 2:
        x = exact_cast.all_values(source)
    else:
        x = np.concatenate([exact_cast.boundary_values(source), random_bits(10_001, source)])
    with Cases("xla", "cast", any_nan=True) as xla, Cases("native", "cast", any_nan=True) as native:
        for dtype, saturate in itertools.product(NUMBERS, (False, True)):
            expected = exact_cast.cast(x, dtype, saturate)
            for cases in (native, xla):
                cases.add(expected, jb.cast, x, dtype, saturate=saturate)


@pytest.mark.parametrize("source", [np.dtype(each) for each in ("i4", "u8", "f4", "f8")], ids=str)
def test_default_is_exact_when_xla_fuses_it_with_a_widening(source):
    """XLA would rather skip the rounding, or merge the two conversions."""
    x = exact_cast.boundary_values(source)
    targets = [each for each in FLOATS[:5] if each != source]

    def program(x):
        narrowed = [jb.cast(x, dtype) for dtype in targets]
        return [(-each).astype(np.float64) for each in narrowed], [
            jb.cast(each, np.float64) for each in narrowed
        ]

    with jax.enable_x64(True):
        negated, widened = jax.jit(program)(x)
    for dtype, minus, result in zip(targets, negated, widened, strict=True):
        expected = exact_cast.cast(exact_cast.cast(x, dtype), np.float64)
        assert_same(result, expected, dtype, any_nan=True)
        # The CPU's own arithmetic takes subnormals for zero.
        normal = ~(abs(expected) < 2.0**-126)
        assert_same(np.asarray(minus)[normal], -expected[normal], dtype, any_nan=True)


def check_constants(convert, source, targets):
    """The array is small, because JAX 0.12 makes an argument of a large constant."""
    values = [np.nan, np.inf, 0]
    for info in map(jnp.finfo, FLOATS[:5]):
        step, eps, largest = map(float, (info.smallest_subnormal, info.eps, info.max))
        values += [step / 2, step, step * 1.5, 1 + eps / 2, 1 + eps * 1.5, largest, largest * 1.1]
    x = exact_cast.cast(np.outer(values, [1, -1]), source)
    pairs = list(itertools.product(targets, (False, True)))
    with jax.enable_x64(True):
        results = jax.jit(lambda: [convert(jnp.asarray(x), *pair) for pair in pairs])()
    for pair, result in zip(pairs, results, strict=True):
        assert_same(result, exact_cast.cast(x, *pair), pair, any_nan=True)


@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_constant_is_exact(source):
    """XLA works these out while compiling, with other code than the device runs."""
    check_constants(lambda x, to, saturate: jb.cast(x, to, saturate=saturate), source, NUMBERS)


@pytest.mark.parametrize("machine", [Machine.AMPERE, Machine.HOPPER])
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_narrowed_constant_is_exact_in_the_forms_for_a_gpu(on_cpu, source, machine):
    """That code is the same for every platform, so this needs no GPU."""
    targets = [each for each in FLOATS if each.itemsize <= source.itemsize]
    check_constants(functools.partial(convert, machine=machine), source, targets)


def test_any_shape(implementation):
    shapes = [(), (0,), (3, 0), (1,), (15,), (17,), (2, 3) * 5, (1_000_003,), (70_001, 3)]
    with Cases(implementation, "cast", any_nan=True) as cases:
        for shape in shapes:
            x = random_bits(shape, np.float32)
            cases.add(exact_cast.cast(x, np.float16), jb.cast, x, np.float16)


@pytest.mark.parametrize("implementation", [None, "native", "xla"])
def test_narrowing_survives_being_widened_again(implementation):
    def round_trips(x):
        narrowed = [jb.cast(x, dtype, implementation=implementation) for dtype in FLOATS[:4]]
        return [each.astype(np.float32) for each in narrowed]

    x = np.array([259, 1.0001, -3.3], np.float32)
    results = run(round_trips, x, calls=["cast"] * 4 * (implementation == "native"))
    for dtype, result in zip(FLOATS[:4], results, strict=True):
        assert_same(result, exact_cast.cast(x, dtype).astype(np.float32))


@pytest.mark.parametrize("x64", [False, True])
def test_dtype_is_read_as_astype_reads_it(x64):
    with jax.enable_x64(x64):
        x = jax.ShapeDtypeStruct((3,), np.int16)
        for dtype in (float, int, bool, complex, None, "bfloat16", "u1", np.half, jnp.int8):
            ours = jax.eval_shape(lambda x, dtype=dtype: jb.cast(x, dtype), x)
            assert ours == jax.eval_shape(lambda x, dtype=dtype: x.astype(dtype), x)


def test_64_bit_target_is_narrowed_with_a_warning_when_64_bit_types_are_off():
    # The warning comes from tracing, so this needs a shape that no other test casts.
    with pytest.warns(UserWarning, match="float64"):
        assert jb.cast(np.zeros(77, np.int8), np.float64).dtype == np.float32


def test_cast_to_the_same_dtype_calls_no_kernel_by_default():
    x = random_bits(9, np.float32)
    assert_same(run(lambda x: jb.cast(x, np.float32), x, calls=[]), x)


def test_tangents_and_cotangents_are_converted_exactly_and_never_saturated(implementation):
    def push_forward(x, tangent, dtype, **options):
        return jax.jvp(lambda x: jb.cast(x, dtype, **options), (x,), (tangent,))[1]

    tangent = np.array([1 + 2**-8 + 2**-40, 1e-40, 1e300, -0.0])
    wide, narrow = np.ones(4), np.ones(4, jnp.bfloat16)
    expected = exact_cast.cast(tangent, jnp.bfloat16)
    with Cases(implementation, "cast") as cases:
        cases.add(expected, push_forward, wide, tangent, jnp.bfloat16, saturate=True)
        cases.add(expected, pull_back(jb.cast), narrow, tangent, np.float64, saturate=True)


def test_integer_result_has_no_derivative(implementation):
    def through_integers(x):
        return (jb.cast(x, np.int32, implementation=implementation).astype(x.dtype) * x).sum()

    x = np.array([1.5, -2.5], np.float32)
    gradient = run(jax.grad(through_integers), x, calls=if_native(implementation, "cast"))
    assert gradient.tolist() == [1, -2]
