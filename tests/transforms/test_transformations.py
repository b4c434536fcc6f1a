import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from operations import EXAMPLES, FUSING, LENGTH, LINEAR, RUN_LENGTH, each_of
from programs import assert_trees_same, if_native, run
from samples import assert_same, small_integers

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")


def assert_equal(actual, expected):
    """Like `assert_trees_same`, but a zero in a derivative may have either sign."""
    assert_trees_same(jax.tree.map(lambda x: np.asarray(x) + x.dtype.type(0), actual), expected)


@each_of(EXAMPLES)
@pytest.mark.parametrize("implementation", [None, "native", "xla"])
def test_vjp(example, implementation):
    operands = example.operands(3)
    arguments = example.cotangent(*operands), *operands
    pull_back = functools.partial(example.pull_back, implementation=implementation)
    result = run(pull_back, *arguments, calls=if_native(implementation, *example.pull_back_calls))
    assert_equal(result, example.expected_pull_back(*arguments))


@each_of(EXAMPLES)
def test_jvp(example):
    x, *others = example.operands(3)
    x_dot, fill_dot = small_integers(x.shape, x.dtype, seed=1), np.float32(9)

    def push_forward(x, x_dot, *others):
        def first_result(x, *fill):
            return example(x, *others[:1], *fill)[0]

        return jax.jvp(first_result, (x, *others[1:]), (x_dot, fill_dot)[: 1 + bool(others)])[1]

    result = run(push_forward, x, x_dot, *others, calls=[example.forward])
    padded = np.append(x_dot, np.full((3, 1), fill_dot), -1)
    assert_same(
        result, np.take_along_axis(padded, example.sources(x, *others), -1).astype(result.dtype)
    )


@each_of(EXAMPLES)
def test_hessian_by_either_mode(example):
    x, *others = example.operands()

    def cubes(x):
        return (example(x, *others)[0].astype(np.float32) ** 3).sum()

    hessians = jax.jit(lambda x: (jax.hessian(cubes)(x), jax.jacrev(jax.grad(cubes))(x)))(x)
    copies = np.bincount(example.sources(x, *others), minlength=LENGTH + 1)[:LENGTH]
    assert_equal(hessians, [np.diag(6 * x * copies).astype(np.float32) + 0] * 2)


@each_of(LINEAR)
def test_transposing_twice_gives_the_operation_back(example):
    x, *others = example.operands(2)
    others = [others[0], 0] if others else []
    expected = example.expected(x, *others)

    def twice(x):
        once = jax.linear_transpose(lambda x: example(x, *others), x)
        return jax.linear_transpose(once, expected)((x,))

    assert_trees_same(run(twice, x, calls=[example.forward]), expected)


@each_of(EXAMPLES)
def test_gradient_through_scan_cond_and_checkpoint(example):
    x, *others = operands = example.operands(3)
    weights = example.cotangent(*operands).astype(np.float32)

    def loss(x, taken):
        @jax.checkpoint
        def term(row, weights, *control):
            return (example(row, *control, *others[1:])[0].astype(np.float32) * weights).sum()

        def step(total, inputs):
            return total + lax.cond(inputs[0], term, lambda *_: np.float32(0), *inputs[1:]), None

        return lax.scan(step, np.float32(0), (taken, x, weights, *others[:1]))[0]

    taken = np.array([True, False, True])
    calls = [example.forward, *example.pull_back_calls]
    total, gradient = run(jax.value_and_grad(loss), x, taken, calls=calls)
    assert total == (example.expected(*operands)[0] * weights)[taken].sum()
    assert_equal(gradient, example.expected_pull_back(weights * taken[:, None], *operands)[0])


@each_of(EXAMPLES)
@pytest.mark.parametrize("implementation", [None, "native", "xla"])
def test_nested_vmap_over_any_axes_is_one_call(example, implementation):
    x, *others = operands = example.operands(2, 3, 4)
    function = functools.partial(example, implementation=implementation)
    inner = jax.vmap(function, (1, 0, None)[: len(operands)])
    outer = jax.vmap(inner, (3, 0, None)[: len(operands)])
    # The default fuses with the transposition.
    fuses = implementation is None and example in FUSING
    calls = [] if fuses else if_native(implementation, example.forward)
    result = run(outer, x.transpose(2, 1, 3, 0), *others, calls=calls)
    assert_trees_same(result, example.expected(*operands))


@each_of(RUN_LENGTH)
def test_vmap_with_any_subset_of_operands_mapped(example):
    """Each mapped call has a batch of its own, whose rows share the control and the fill value."""
    x, control, _ = example.operands(3, 2)
    operands = x, control[:, 0], np.array([5, 6, 7], np.float32)
    subsets = list(itertools.product((0, None), repeat=3))[:-1]
    cotangent = example.cotangent(x, control, 0)

    def both_ways(cotangent, *operands):
        return example(*operands), example.pull_back(cotangent, *operands)

    def program(cotangent, inputs):
        pairs = zip(subsets, inputs, strict=True)
        return [jax.vmap(both_ways, (0, *axes))(cotangent, *each) for axes, each in pairs]

    def pick(axes, index):
        return [each[index if axis == 0 else 0] for each, axis in zip(operands, axes, strict=True)]

    results = jax.jit(program)(cotangent, [pick(axes, slice(None)) for axes in subsets])
    for axes, result in zip(subsets, results, strict=True):
        loop = [
            [example.expected(*pick(axes, i)), example.expected_pull_back(row, *pick(axes, i))]
            for i, row in enumerate(cotangent)
        ]
        assert_equal(result, jax.tree.map(lambda *rows: np.stack(rows) + 0, *loop))


@each_of(RUN_LENGTH)
def test_vmap_of_one_operand_is_one_call(example):
    x, control, fill = example.operands(3)

    def program(x, control, fills):
        return [
            jax.vmap(example, (0, None, None))(x, control[0], fill),
            jax.vmap(example, (None, 0, None))(x[0], control, fill),
            jax.vmap(example, (None, None, 0))(x[1], control[1], fills),
        ]

    by_x, by_control, _ = run(program, x, control, np.full(3, fill), calls=[example.forward] * 3)
    assert_trees_same(by_x, example.expected(x, control[0], fill))
    assert_trees_same(by_control, example.expected(x[[0, 0, 0]], control, fill))


@each_of(EXAMPLES)
def test_vmap_over_an_empty_axis(example):
    operands = example.operands(0)
    result = run(jax.vmap(example, (0, 0, None)[: len(operands)]), *operands, calls=[])
    assert_trees_same(result, example.expected(*operands))


@each_of(LINEAR)
def test_transformations_work_without_jit(example):
    x, *others = operands = example.operands(2)
    cotangent = example.cotangent(*operands)
    with jax.disable_jit():
        result = jax.vmap(example, (0, 0, None)[: len(operands)])(*operands)
        gradient = jax.vjp(lambda x: example(x, *others), x)[1]([cotangent])
    assert_trees_same(result, example.expected(*operands))
    assert_equal(gradient, example.expected_pull_back(cotangent, *operands)[:1])


@each_of(RUN_LENGTH)
def test_integer_values_have_no_tangent_even_if_the_fill_value_does(example):
    x, control, fill = example.operands(2)

    def push_forward(fill):
        return jax.jvp(lambda fill: example(x.astype(np.int32), control, fill), (fill,), (fill,))[1]

    assert {each.dtype for each in jax.eval_shape(push_forward, fill)} == {jax.dtypes.float0}


@pytest.mark.parametrize("function", [jb.flip, functools.partial(jb.repeat, repeats=(1,))])
def test_grad_runs_the_custom_vjp_rule(function, monkeypatch):
    """A rule that is planted in the `custom_vjp` function shows in the gradient."""
    rule = jb._primitive.custom_vjp._apply
    assert isinstance(rule, jax.custom_vjp)
    monkeypatch.setattr(rule, "bwd", lambda _op, _residual, cotangent: (42 * cotangent,))
    # No other test uses this shape, so JAX neither has the true rule cached nor reuses this one.
    gradient = jax.grad(lambda x: function(x).sum())(jnp.ones(4242))
    assert_same(gradient, np.full(4242, 42, np.float32))
