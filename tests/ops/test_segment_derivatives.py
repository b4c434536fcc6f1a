"""The derivatives of the operations on segments, against JAX's own of each segment in turn."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import segment_reference as reference
from jax import lax
from programs import native_calls
from samples import assert_same

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")

COUNTS, STARTS = [3, 0, 1, 2], [1, 4, 5, 6]
ORDER = [7, 2, 2, -1, 0, 9, 6, 2, 1]
# It has a zero and ties. The first and the last slice are in no segment where there are starts.
X = np.array(
    [[9, 1], [2, 0.5], [0, -1], [2, 0.5], [3, 2], [-1, 1], [0, 3], [0, 3], [9, 9]], np.float32
)
REDUCE = {
    "sum": functools.partial(jnp.sum, axis=0),
    "mean": functools.partial(jnp.mean, axis=0),
    "prod": lambda x: functools.reduce(jnp.multiply, x),
    "min": functools.partial(jnp.min, axis=0),
    "max": functools.partial(jnp.max, axis=0),
    "logsumexp": functools.partial(jax.nn.logsumexp, axis=0),
}


def members(starts=None, order=None):
    """The places of each segment."""
    begins = np.cumsum([0, *COUNTS[:-1]]) if starts is None else starts
    places = np.arange(len(X)) if order is None else np.array(order)
    segments = [places[begin : begin + count] for begin, count in zip(begins, COUNTS, strict=True)]
    return [each[(each >= 0) & (each < len(X))] for each in segments]


def in_place(function, starts):
    """Applies `function` to each segment, and leaves zeros between them."""

    def apply(x):
        result = jnp.zeros_like(x)
        for places in filter(len, members(starts)):
            result = result.at[places].set(function(x[places]))
        return result

    return apply


def derivatives(function, x):
    """Forward, backward, and the second derivative both ways round."""

    def loss(x):
        y = function(x)
        return (jnp.sin(lax.iota(x.dtype, y.size) + 1).reshape(y.shape) * y * (1 + y)).sum()

    tangent = jnp.cos(lax.iota(x.dtype, x.size)).reshape(x.shape)
    return (
        jax.jvp(function, (x,), (tangent,)),
        jax.jvp(jax.grad(loss), (x,), (tangent,)),
        jax.grad(lambda x: (jax.grad(loss)(x) * tangent).sum())(x),
    )


def assert_same_derivatives(ours, plain, x, implementation):
    compiled = jax.jit(functools.partial(derivatives, ours)).lower(x).compile()
    assert bool(native_calls(compiled)) == (implementation == "native")
    expected = jax.jit(functools.partial(derivatives, plain))(np.nan_to_num(x))
    for got, wanted in zip(jax.tree.leaves(compiled(x)), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5, equal_nan=False)


def with_nan_outside(starts, order=None):
    x = np.full_like(X, np.nan)
    inside = np.concatenate(members(starts, order))
    x[inside] = X[inside]
    return x


@pytest.mark.parametrize(
    ("starts", "order"),
    [(None, None), (STARTS, None), (STARTS, ORDER)],
    ids=["plain", "starts", "order"],
)
@pytest.mark.parametrize("op", REDUCE)
def test_reduction_has_the_derivatives_of_jax_numpy(implementation, op, starts, order):
    """The fill value is one of the elements, so that it has a derivative too."""
    fill = int(np.concatenate(members(starts, order))[0]), 1

    def ours(x):
        options = {"starts": starts, "order": order, "implementation": implementation}
        return jb.segment_reduce(x, op, counts=COUNTS, fill_value=x[fill], **options)

    def plain(x):
        empty = jnp.full(x.shape[1:], x[fill])
        return jnp.stack([REDUCE[op](x[at]) if len(at) else empty for at in members(starts, order)])

    assert_same_derivatives(ours, plain, with_nan_outside(starts, order), implementation)


@pytest.mark.parametrize(("starts", "reverse"), [(None, False), (None, True), (STARTS, True)])
@pytest.mark.parametrize("op", reference.SCANS)
def test_scan_has_the_derivatives_of_reducing_each_prefix(implementation, op, starts, reverse):
    def running(x):
        return jnp.stack([REDUCE[op](x[i:] if reverse else x[: i + 1]) for i in range(len(x))])

    options = {"starts": starts, "reverse": reverse, "implementation": implementation}
    ours = functools.partial(jb.segment_scan, op=op, counts=COUNTS, **options)
    assert_same_derivatives(
        ours, in_place(running, starts), with_nan_outside(starts), implementation
    )


@pytest.mark.parametrize("starts", [None, STARTS])
def test_softmax_has_the_derivatives_of_jax_nn(implementation, starts):
    options = {"counts": COUNTS, "starts": starts, "implementation": implementation}
    plain = in_place(functools.partial(jax.nn.softmax, axis=0), starts)
    ours = functools.partial(jb.segment_softmax, **options)
    assert_same_derivatives(ours, plain, with_nan_outside(starts), implementation)


def test_third_derivatives_of_softmax_and_product():
    def third(function):
        return jax.jit(jax.jacfwd(jax.jacrev(jax.jacfwd(function))))(np.float32([2, 0, -1]))

    for ours, plain in [
        (functools.partial(jb.segment_softmax, counts=[3]), jax.nn.softmax),
        (lambda x: jb.segment_reduce(x, "prod", counts=[3])[0], REDUCE["prod"]),
    ]:
        np.testing.assert_allclose(third(ours), third(plain), atol=1e-6)


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (functools.partial(jb.segment_reduce, op="sum"), ["repeat_interleave"]),
        (functools.partial(jb.segment_reduce, op="mean", starts=STARTS), ["repeat_interleave"]),
        (
            functools.partial(jb.segment_reduce, op="sum", order=ORDER),
            ["group_by", "segment_index", "segment_reduce"],
        ),
        (functools.partial(jb.segment_scan, reverse=True), ["segment_scan"]),
    ],
)
def test_linear_operation_has_a_transpose_that_runs_on_kernels(function, calls):
    function = functools.partial(function, counts=COUNTS)
    cotangent = jnp.cos(function(X))
    compiled = jax.jit(jax.linear_transpose(function, X)).lower(cotangent).compile()
    assert native_calls(compiled) == calls
    expected = jnp.tensordot(cotangent, jax.jacfwd(function)(X), 2, precision="highest")
    np.testing.assert_allclose(compiled(cotangent)[0], expected, rtol=1e-6)


def test_gradient_adds_repeated_places_before_it_rounds(implementation):
    x, order = jnp.ones(2, jnp.bfloat16), np.zeros(1000, np.int32)
    for op in ("sum", "mean", "max", "prod", "logsumexp"):
        options = {
            "counts": np.ones(1000, np.int32),
            "order": order,
            "implementation": implementation,
        }
        y, pull_back = jax.vjp(functools.partial(jb.segment_reduce, op=op, **options), x)
        assert pull_back(jnp.ones_like(y))[0].tolist() == [1000, 0]


@pytest.mark.codegen
def test_gradient_of_a_shared_x_adds_its_rows_before_it_rounds(implementation):
    x, counts = jnp.ones((1, 2), jnp.bfloat16), np.ones((1000, 1), np.int32)
    options = {"counts": counts, "axis": 1, "implementation": implementation}
    y, pull_back = jax.vjp(lambda x: jb.segment_reduce(x, "sum", **options), x)
    assert pull_back(jnp.ones_like(y))[0].tolist() == [[1000, 0]]


@pytest.mark.codegen
def test_gradient_of_a_peaked_softmax_keeps_what_rounding_the_result_loses(implementation):
    x, g = jnp.array([8, 0], jnp.bfloat16), jnp.array([1, 0], jnp.bfloat16)
    y, pull_back = jax.vjp(
        lambda x: jb.segment_softmax(x, counts=[2], implementation=implementation), x
    )
    assert y[0] == 1
    expected = reference.softmax(np.array(x)[None], [2], cotangent=np.array(g)[None])
    assert expected[0, 0] > 0
    reference.assert_close(pull_back(g)[0], expected[0])


def test_places_and_integers_have_no_derivative_but_a_float_fill_value_has(implementation):
    options = {"counts": [0, 2, 0], "implementation": implementation}
    x = np.float32([1, 2])
    _, tangent = jax.jvp(lambda x: jb.segment_reduce(x, "argmax", **options), (x,), (x,))
    assert tangent.dtype == jax.dtypes.float0

    def total(fill):
        return jb.segment_reduce(np.int32(x), "mean", fill_value=fill, **options).sum()

    assert_same(jax.grad(total)(np.float32(5)), np.float32(2))
