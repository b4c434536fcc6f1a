"""The default: fused with its neighbours where XLA can, and the kernel where it is alone."""

import itertools
import re
from functools import partial

import exact_cast
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Format, Layout
from jax.experimental.xla_metadata import set_xla_metadata
from programs import (
    assert_trees_same,
    collectives,
    native_calls,
    pull_back,
    run,
    shapes_of_native_results,
)
from samples import NUMBERS, WHOLE_BYTES, assert_same, random_bits, small_integers

import jax_baracuda as jb

pytestmark = [pytest.mark.codegen, pytest.mark.usefixtures("device")]

# Large enough to be worth a kernel in a loop on the CPU.
X = small_integers((64, 96), np.float32) * 67


def sum_copies(x, copies):
    like = x[tuple(slice(length) for length in np.array(x.shape) // copies)]
    return pull_back(jb.tile)(like, x, copies)


# For each: the target, the call, and the same in NumPy.
LONE = {
    "flip": ("flip", lambda x: jb.flip(x, 1), lambda x: x[:, ::-1]),
    "tile": ("repeat", lambda x: jb.tile(x, (2, 3)), lambda x: np.tile(x, (2, 3))),
    "each": ("repeat", lambda x: jb.repeat_interleave(x, 3, 1), lambda x: x.repeat(3, 1)),
    "cast": ("cast", lambda x: jb.cast(x, jnp.bfloat16), lambda x: x.astype(jnp.bfloat16)),
    "tile's gradient": (
        "repeat_grad",
        lambda x: sum_copies(x, (1, 3)),
        lambda x: x.reshape(len(x), 3, -1).sum(1),
    ),
    "each's gradient": (
        "repeat_grad",
        lambda x: pull_back(jb.repeat_interleave)(x[:, ::2], x, 2, 1),
        lambda x: x[:, ::2] + x[:, 1::2],
    ),
}
each_call = pytest.mark.parametrize(("target", "call", "expected"), LONE.values(), ids=LONE)


@each_call
def test_lone_call_runs_its_kernel(target, call, expected):
    assert_same(run(call, X, calls=[target]), expected(X))
    batch = np.stack([X, -X + 1])
    assert_same(run(jax.vmap(call), batch, calls=[target]), np.stack([*map(expected, batch)]))


@each_call
def test_call_between_neighbours_fuses_with_them(target, call, expected):
    assert_same(run(lambda x: abs(call(x * 2)), X, calls=[]), abs(expected(X * 2)))


@each_call
def test_lone_call_runs_its_kernel_in_a_loop_and_in_a_branch(target, call, expected):
    def program(x, steps):
        def step(_, carry):
            return carry[1], carry[0], call(carry[0])

        looped = lax.fori_loop(0, steps, step, (x, x + 3, np.zeros_like(expected(X))))[2]
        return looped, lax.cond(steps > 1, call, lambda _: looped, x)

    results = run(program, X, np.int32(4), calls=[target] * 2)
    assert_trees_same(results, [expected(X + 3), expected(X)])


def test_loop_over_a_few_elements_stays_one_function_on_the_cpu(platform):
    def program(x, steps):
        return lax.fori_loop(0, steps, lambda _, x: jb.flip(x), x)

    assert_same(run(program, X[0, :4], 3, calls=["flip"] * (platform == "cuda")), X[0, 3::-1])


@pytest.mark.usefixtures("on_cpu")
@each_call
@pytest.mark.parametrize("mode", ["Auto", "Explicit", "shard_map"])
def test_each_shard_runs_the_kernel(target, call, expected, mode):
    if target == "repeat" and expected(X).shape[0] != len(X):
        call, expected = partial(jb.tile, reps=3), partial(np.tile, reps=3)
    kind = jax.sharding.AxisType.Explicit if mode == "Explicit" else jax.sharding.AxisType.Auto
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("x",), axis_types=(kind,))
    x = jax.device_put(X, jax.NamedSharding(mesh, jax.P("x")))
    if mode == "shard_map":
        call = jax.shard_map(call, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    compiled = jax.jit(call).lower(x).compile()
    assert (native_calls(compiled), collectives(compiled)) == ([target], [])
    assert np.prod(shapes_of_native_results(compiled)) == expected(X).size // 4
    assert_same(compiled(x), expected(X))


@pytest.mark.parametrize(
    ("target", "call", "expected"),
    [LONE["flip"], ("cast", partial(jb.cast, dtype=np.float32, saturate=True), np.nan_to_num)],
    ids=["flip", "cast"],
)
def test_result_may_take_the_buffer_of_its_operand(target, call, expected):
    x = random_bits((1001, 517), np.float32)
    x[np.isnan(x)] = np.inf
    looped = run(lambda x, n: lax.fori_loop(0, n, lambda _, x: call(x), x), x, 3, calls=[target])
    assert_same(looped, expected(x))
    donating = jax.jit(call, donate_argnums=0).lower(x).compile()
    # JAX 0.10 would forget the donation if the program were changed.
    assert native_calls(donating) == [target] * (jax.__version_info__ >= (0, 11))
    assert_same(donating(given := jnp.array(x)), expected(x))
    assert given.is_deleted()


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_every_lone_cast_runs_the_kernel(source):
    """XLA's simplifier has to leave each pair's form as it is."""
    casts = list(itertools.product([each for each in NUMBERS if each != source], (False, True)))
    # Arrays of one shape would share a fusion.
    arrays = [random_bits(100 + i, source) for i in range(len(casts))]

    def program(arrays):
        return [jb.cast(x, to, saturate=s) for x, (to, s) in zip(arrays, casts, strict=True)]

    with jax.enable_x64(True):
        results = run(program, arrays, calls=["cast"] * len(casts))
    expected = [exact_cast.cast(x, *cast) for x, cast in zip(arrays, casts, strict=True)]
    assert_trees_same(results, expected, any_nan=True)


def test_every_dtype_is_moved_by_the_kernels_and_keeps_its_bits_when_fused():
    arrays = [random_bits((3, 300 + i), dtype) for i, dtype in enumerate(WHOLE_BYTES)]

    def each_array(move, calls):
        return run(lambda arrays: list(map(move, arrays)), arrays, calls=calls * len(arrays))

    with jax.enable_x64(True):
        assert_trees_same(each_array(jb.flip, ["flip"]), list(map(np.flip, arrays)))
        tiled = each_array(lambda x: jb.tile(x, 2), ["repeat"])
        assert_trees_same(tiled, [np.tile(x, 2) for x in arrays])
        both = each_array(lambda x: jb.tile(jb.flip(x), 2), [])
        assert_trees_same(both, [np.tile(np.flip(x), 2) for x in arrays])


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, jnp.float8_e5m2, np.complex64])
@pytest.mark.parametrize(
    ("shape", "copies"),
    [((3,), (100_003,)), ((1, 64), (5003, 1)), ((5, 3, 7), (40, 1, 37)), ((9, 1), (1, 70_001))],
    ids=str,
)
def test_sum_that_xla_forms_in_stages_is_one_kernel(shape, copies, dtype):
    x = small_integers(np.multiply(shape, copies), dtype)
    apart = x.astype(np.complex64 if dtype == np.complex64 else np.float32)
    apart = apart.reshape(np.ravel([copies, shape], "F"))
    expected = apart.sum(tuple(range(0, apart.ndim, 2))).astype(dtype)
    assert_same(run(partial(sum_copies, copies=copies), x, calls=["repeat_grad"]), expected)


def test_sum_in_stages_reads_its_terms_before_a_loop_overwrites_them():
    def step(_, carry):
        x, total = carry
        return x.at[0].add(1), total + lax.optimization_barrier(sum_copies(x, (len(x), 1)))

    x = small_integers((50_000, 4), np.float32)
    program = jax.jit(lambda x, n: lax.fori_loop(0, n, step, (x, jnp.zeros((1, 4))))[1])
    assert_same(program(x, 3), 3 * x.sum(0, keepdims=True) + 3)


@each_call
@pytest.mark.parametrize("result_order", [(0, 1), (1, 0)], ids=["rows", "columns"])
def test_column_major_operand_is_read_as_such(device, target, call, expected, result_order):
    sharding = jax.device_put(0, device).sharding
    given, wanted = (Format(Layout(order), sharding) for order in ((1, 0), result_order))
    x = jax.device_put(jnp.array(X), given)
    compiled = jax.jit(call, out_shardings=wanted).lower(x).compile()
    if target == "flip" and result_order == (1, 0):
        assert native_calls(compiled) == [target]
    result = compiled(x)
    assert result.format.layout.major_to_minor == result_order
    assert_same(result, expected(X))


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_cast_of_a_normalised_array_rounds_exactly_with_no_pass_of_its_own(in_a_loop):
    """On the CPU the sum and the product are one fusion of a library's."""
    x = exact_cast.boundary_values(np.dtype(np.float32))
    x = np.resize(x[~(abs(x) < 2.0**-126)], (1024, 1024))
    weights = np.eye(1024, dtype=np.float32)

    def normalise(x, weights):
        return jb.cast(x * weights.sum(1, keepdims=True), jnp.bfloat16)

    def looped(*arrays):
        return lax.map(lambda pair: normalise(*pair), [jnp.stack([a, a]) for a in arrays])[1]

    result = run(looped if in_a_loop else normalise, x, weights, calls=[])
    assert_same(result, exact_cast.cast(x, jnp.bfloat16), any_nan=True)


def test_rounding_survives_between_two_reductions():
    def program(x, weights):
        narrow = jb.cast(x * weights.sum(1, keepdims=True), jnp.bfloat16)
        return narrow.astype(np.float32).sum(1), jb.cast(x, jnp.bfloat16).sum(1, dtype=np.float32)

    results = jax.jit(program)(np.full((1024, 1024), 259, np.float32), np.eye(1024, dtype="f4"))
    assert_trees_same(results, [np.full(1024, 260 * 1024, np.float32)] * 2)


@pytest.mark.parametrize("platform", ["cpu"])
@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize("source", [np.int32, np.int64, np.uint64, np.float64, np.float32])
def test_cast_that_ends_a_fusion_rounds_exactly_with_no_guard(source, in_a_loop):
    """Rounding this integer to float32 makes it a tie, so merging the two roundings would show."""
    x = np.full(64, 2**24 + 2**16 + 1, source)
    if source == np.float32:
        x = exact_cast.boundary_values(x.dtype)

    def program(x):
        return jb.cast(lax.rev(x, [0]).astype(np.float32), jnp.bfloat16).reshape(1, -1)

    def looped(x):
        return lax.map(program, jnp.stack([x, x]))[1]

    with jax.enable_x64(True):
        compiled = jax.jit(looped if in_a_loop else program).lower(x).compile()
        result = compiled(x)[0]
    assert_same(result, exact_cast.cast(x[::-1].astype(np.float32), jnp.bfloat16), any_nan=True)
    assert in_a_loop or " reduce-precision(" not in compiled.as_text()


def test_normalising_a_loops_state_does_not_write_what_it_still_reads():
    def step(_, x):
        wide = jb.cast(x, np.float32)
        return jb.cast(wide - wide.sum(0, keepdims=True), jnp.bfloat16)

    x = small_integers((1024, 1024), jnp.bfloat16)
    result = jax.jit(lambda x, steps: lax.fori_loop(0, steps, step, x))(x, 1)
    assert_same(result, (np.float32(x) - np.float32(x).sum(0)).astype(jnp.bfloat16))


def test_only_the_default_is_swapped():
    def program(a, b, c):
        return jnp.flip(a), jb.flip(b, implementation="xla"), jb.flip(c)

    arrays = X[:10], X[:11], X[:12]
    compiled = jax.jit(program).lower(*arrays).compile()
    assert shapes_of_native_results(compiled) == [(arrays[2].size,)]
    assert_trees_same(compiled(*arrays), list(map(np.flip, arrays)))


def test_default_flip_in_place_is_the_kernel_between_neighbours_too():
    result = run(lambda x: jb.flip(x * 2, 1, inplace=True) + 1, X, calls=["flip"])
    assert_same(result, X[:, ::-1] * 2 + 1)


@each_call
@pytest.mark.parametrize(
    "other",
    [
        lambda x: -x[:, ::-1],
        lambda x: x[::-1].T,
        lambda x: jnp.tile(x[:, 1:], 2),
        lambda x: jnp.tile(x.T, 2),
        lambda x: x.astype(np.float16),
        lambda x: x.max(0),
        lambda x: x.sum(0, initial=1),
        lambda x: x[:, ::-1].sum(0),
        lambda x: jnp.broadcast_to(x.sum(0), x.shape) * 3,
    ],
)
def test_mark_that_strays_onto_other_work_changes_nothing(target, call, expected, other):
    (mark,) = set(re.findall(r'jax_baracuda = "(.*?)"', jax.jit(call).lower(X).as_text()))

    def marked(x):
        with set_xla_metadata(jax_baracuda=mark):
            return other(x)

    assert_same(jax.jit(marked)(X), jax.jit(other)(X))


def test_explaining_a_function_leaves_it_free_to_fuse():
    program = jax.jit(lambda x: jb.flip(x * 2) + 1)
    for _ in range(2):
        assert [plan.fuses for plan in jb.explain(program, X)] == [True]
        assert native_calls(program.lower(X).compile()) == []
        assert native_calls(jax.jit(program).lower(X).compile()) == []
