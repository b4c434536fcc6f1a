"""Arrays that are `reduced` over a mesh axis, as weights are, and their `unreduced` gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from operations import EXAMPLES, RUN_LENGTH, each_of
from programs import collectives
from samples import assert_same, small_integers

import jax_baracuda as jb

each_implementation = pytest.mark.parametrize("implementation", [None, "native", "xla"])


@pytest.fixture(autouse=True)
def mesh(on_cpu):
    with jax.set_mesh(jax.make_mesh((2, 2), ("x", "y"), devices=jax.devices("cpu"))):
        yield


def reduced(x):
    return jax.device_put(x, jax.P("y", None, reduced={"x"}))


def unreduced_product(left, right):
    left, right = jax.reshard(left, jax.P("y", "x")), jax.reshard(right, jax.P("x"))
    return jnp.einsum("ij,jk->ik", left, right, out_sharding=jax.P("y", None, unreduced={"x"}))


def summed(x):
    return jax.reshard(x, jax.P("y"))


@each_implementation
def test_cast_of_weights_has_the_values_types_and_communication_of_astype(implementation):
    weights = jax.device_put(
        small_integers((6, 4), np.float32) / 3, jax.P(None, None, reduced={"x"})
    )
    batch = jax.device_put(small_integers((8, 6), jnp.bfloat16, seed=1), jax.P("x"))

    def outcome(cast):
        def step(weights):
            narrow = cast(weights, jnp.bfloat16)
            return narrow, jax.grad(lambda w: (batch @ cast(w, jnp.bfloat16)).sum())(weights)

        compiled = jax.jit(step).lower(weights).compile()
        results = compiled(weights)
        values = [np.asarray(jax.reshard(each, jax.P())).tolist() for each in results]
        return list(map(jax.typeof, results)), values, collectives(compiled)

    assert outcome(lambda x, to: jb.cast(x, to, implementation=implementation)) == outcome(
        jnp.astype
    )


@each_implementation
@each_of([each for each in EXAMPLES if "reduced" in each.carries])
def test_result_stays_reduced_and_the_gradient_unreduced(example, implementation):
    x, *others = operands = example.operands(4)
    left = small_integers((4, 2), np.float32)
    right = small_integers((2, example.cotangent(*operands).shape[1]), np.float32, seed=1)

    @jax.jit
    def program(x, *fill):
        def function(x, *fill):
            return example(x, *others[:1], *fill, implementation=implementation)[0]

        result, pull_back = jax.vjp(function, x, *fill)
        return result, pull_back(unreduced_product(left, right).astype(result.dtype))

    result, (x_bar, *fill_bar) = program(reduced(x), *others[1:])
    assert (
        jax.typeof(result).sharding.spec.reduced,
        jax.typeof(x_bar).sharding.spec.unreduced,
    ) == ({"x"}, {"x"})
    assert_same(result, example.expected(*operands)[0])
    expected = example.expected_pull_back(left @ right, *operands)
    for got, wanted in zip([summed(x_bar), *fill_bar], expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@each_implementation
@each_of([each for each in EXAMPLES if "unreduced" in each.carries])
def test_unreduced_operand_stays_so_with_no_communication(example, implementation):
    left, right = small_integers((4, 2), np.float32), small_integers((2, 8), np.float32, seed=1)
    x = jax.jit(unreduced_product)(left, right)
    compiled = jax.jit(lambda x: example(x, implementation=implementation)[0]).lower(x).compile()
    assert collectives(compiled) == []
    np.testing.assert_array_equal(summed(compiled(x)), example.expected(left @ right)[0])


def test_flip_refuses_as_jnp_flip_does():
    with pytest.raises(ValueError, match=r"^flip: .* is reduced over \['x'\].*reshard"):
        jb.flip(reduced(np.ones((4, 4), np.float32)), 1)


@each_of(RUN_LENGTH)
def test_what_cannot_be_kept_is_refused(example):
    x, control, fill = example.operands(4)
    partial_sums = jax.jit(unreduced_product)(x[:, :2], x[:2])
    refused = [(partial_sums, control), (x, reduced(control))]
    for operands in refused + [(reduced(x), control)] * ("reduced" not in example.carries):
        with pytest.raises(ValueError, match=f"^{example.name}: .*reduced over .*reshard"):
            example(*operands, fill)
