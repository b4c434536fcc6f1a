"""Every operation, value and gradient, under JAX's debugging switches and checkers."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from operations import EXAMPLES, each_of
from programs import assert_trees_same

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")
each_way = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])


def both_ways(example, cotangent, *operands):
    how = {"implementation": None}
    return example(*operands, **how), example.pull_back(cotangent, *operands, **how)


def check(example, results, cotangent, *operands):
    assert_trees_same(results[0], example.expected(*operands))
    for got, wanted in zip(
        results[1], example.expected_pull_back(cotangent, *operands), strict=True
    ):
        np.testing.assert_array_equal(got, wanted)


SWITCHES = {
    "debug_nans": jax.debug_nans,
    "debug_infs": jax.debug_infs,
    "disable_jit": jax.disable_jit,
    "enable_checks": jax.enable_checks,
    "check_tracer_leaks": jax.check_tracer_leaks,
    "debug_key_reuse": jax.debug_key_reuse,
    "transfer_guard": lambda _: jax.transfer_guard_device_to_host("disallow"),
}


@each_of(EXAMPLES)
@pytest.mark.parametrize("switch", SWITCHES)
def test_switch_raises_no_false_alarm(example, switch):
    operands = example.operands(3)
    arguments = example.cotangent(*operands), *operands
    placed, function = jax.device_put(arguments), functools.partial(both_ways, example)
    with SWITCHES[switch](True):
        results = [function(*placed)]
        if switch != "disable_jit":
            results.append(jax.jit(function)(*placed))
    for each in results:
        check(example, each, *arguments)


@each_of(EXAMPLES)
def test_checkify_raises_no_false_alarm(example):
    operands = example.operands(3)
    arguments = example.cotangent(*operands), *operands
    checked = checkify.checkify(functools.partial(both_ways, example), checkify.all_checks)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        error, results = jax.jit(checked)(*arguments)
    assert error.get() is None
    check(example, results, *arguments)


def test_gradient_of_runs_with_padding_passes_the_index_checks():
    gradient = jax.grad(lambda x: jb.unique_consecutive(x).values.sum())
    error, result = checkify.checkify(gradient, checkify.index_checks)(jnp.array([1.0, 1, 2]))
    assert (error.get(), result.tolist()) == (None, [1, 0, 1])


@each_way
@each_of(EXAMPLES)
@pytest.mark.parametrize(("switch", "bad"), [("debug_nans", np.nan), ("debug_infs", np.inf)])
def test_bad_value_raises_as_in_jax_numpy(example, wrap, switch, bad):
    x, *others = operands = example.operands(3)
    cotangent, function = (
        example.cotangent(*operands),
        functools.partial(example, implementation=None),
    )
    # The gradient's forward pass is done first, so that the backward pass is the one to fail.
    pull_back = jax.vjp(lambda x: function(x, *others)[0], x)[1]
    bad_x, bad_cotangent = (jax.device_put(np.full_like(each, bad)) for each in (x, cotangent))
    with SWITCHES[switch](True):
        with pytest.raises(FloatingPointError, match=str(bad)):
            wrap(function)(bad_x, *others)
        with pytest.raises(FloatingPointError, match=str(bad)):
            wrap(pull_back)(bad_cotangent)


@each_way
@pytest.mark.parametrize(
    ("switch", "dtype", "kind"),
    [("debug_nans", jnp.float8_e4m3fn, "nan"), ("debug_infs", np.float16, "inf")],
)
def test_cast_that_overflows_is_named_as_the_source(wrap, switch, dtype, kind, implementation):
    cast = wrap(lambda x: jb.cast(x, dtype, implementation=implementation))
    with SWITCHES[switch](True), pytest.raises(FloatingPointError, match=rf"\({kind}\) .* cast"):
        cast(jnp.array([1e30]))
