"""Small inputs of the kinds that have broken similar operations in other libraries."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import Cases, if_native, pull_back, run, small_sum

import jax_baracuda as jb

pytestmark = [pytest.mark.codegen, pytest.mark.usefixtures("device")]

BF16, E4M3 = jnp.bfloat16, jnp.float8_e4m3fn
nan, inf = np.nan, np.inf


def i32(values):
    return np.array(values, np.int32)


def f32(values):
    return np.array(values, np.float32)


def test_flip(implementation):
    def flip_transposed(x, **options):
        return jb.flip(x.T, 1, **options)

    six = i32(range(6))
    with Cases(implementation, "flip") as cases:
        cases.add(i32([[[2, 1, 0]], [[5, 4, 3]]]), jb.flip, six.reshape(2, 1, 3), (1, 2))
        cases.add(i32([4, 5]), jb.flip, i32([4, 5]), ())
        cases.add(i32(7), jb.flip, i32(7))
        cases.add(i32([[3, 0], [4, 1], [5, 2]]), flip_transposed, six.reshape(2, 3))
    with pytest.raises(ValueError, match="twice"):
        jb.flip(six.reshape(2, 3), (1, -1), implementation=implementation)


def test_repeat(implementation):
    x, empty = np.ones((2, 3), np.float32), np.ones((0, 6), np.float32)
    with Cases(implementation, None) as cases:
        cases.add(empty, jb.repeat, x, (0, 2))
        cases.add(0 * x, pull_back(jb.repeat), x, empty, (0, 2))
    with Cases(implementation, "repeat_grad") as cases:
        cotangent = f32(range(12)).reshape(2, 6)
        cases.add(f32([18, 22, 26]), pull_back(jb.repeat), x[0], cotangent, (2, 2))
    for repeats in [(-2, -3), (2**62 + 1,)]:
        with pytest.raises(ValueError, match=r"zero or more|too large"):
            jb.repeat(np.ones(4, np.int8), repeats, implementation=implementation)


def test_cast(implementation):
    rows = [
        (np.array(1 + 2**-8 + 2**-40), BF16, 1.0078125),
        (i32(2**24 + 2**16 + 1), BF16, 16908288),
        (np.array(2**40 + 2**32 + 1), BF16, 1108101562368),
        (np.array(1 + 2**-11 + 2**-40), np.float16, 1.0009765625),
        (f32(1e-40), np.float64, 71362 * 2.0**-149),
        (f32(1e-40), bool, True),
        (f32([nan, 3e9, -inf]), np.int32, [0, 2**31 - 1, -(2**31)]),
        (f32([464, 465, -600]), E4M3, [448, nan, nan]),
        (f32([nan, 0.25, -0.0, 256]), bool, [True, True, False, True]),
    ]

    def there_and_back(x, **options):
        return jb.cast(jb.cast(x, BF16, **options), np.float32, **options)

    with Cases(implementation, "cast", any_nan=True) as cases:
        for x, dtype, expected in rows:
            cases.add(np.array(expected, dtype), jb.cast, x, dtype)
        x = f32([464, 465, -600])
        cases.add(np.array([448, 448, -448], E4M3), jb.cast, x, E4M3, saturate=True)
    calls = if_native(implementation, "cast", "cast")
    assert (
        run(lambda x: there_and_back(x, implementation=implementation), f32(259), calls=calls)
        == 260
    )


def test_unique_consecutive(implementation):
    r = i32(range(70_000))[:, None]
    with Cases(implementation, "unique_consecutive") as cases:
        expected = r + i32([0, 1]), np.tile(i32([2, 1]), (70_000, 1)), i32([2] * 70_000)
        cases.add(expected, jb.unique_consecutive, r + i32([0, 0, 1]), size=2)
        empty = np.ones((3, 0), np.int32)
        cases.add((empty, empty, i32([0, 0, 0])), jb.unique_consecutive, empty)
        expected = i32([*range(4096), -1]), i32([1] * 4096 + [5]), i32(4097)
        cases.add(expected, jb.unique_consecutive, i32([*range(4096)] + [-1] * 5), size=4097)


def test_unique(implementation):
    with Cases(implementation, "unique") as cases:
        expected = f32([-1, 4, nan]), i32([1, 2, 2]), i32(3)
        cases.add(expected, jb.unique, f32([4, nan, -1, 4, nan]), size=3)
        expected = f32([-3e-41, 0, 3e-41]), i32([1, 1, 1]), i32(3)
        cases.add(expected, jb.unique, f32([3e-41, 0, -3e-41]))
    with Cases(implementation, "unique_parts") as cases:
        expected = f32([[0, 5], [nan, 1], [nan, 2]]), i32([1, 1, 2]), i32(3)
        cases.add(expected, jb.unique, f32([[nan, 2], [nan, 1], [0, 5], [nan, 2]]), axis=0, size=3)


def test_dropped_ids(platform, implementation):
    def program(x, ids):
        y, backward = jax.vjp(lambda x: jb.segment_sum(x, ids, 2, implementation=implementation), x)
        return y, *backward(jnp.ones_like(y))

    calls = if_native(implementation, *small_sum(platform))
    results = run(program, f32([1, nan, 4, inf]), i32([0, 2, 1, -1]), calls=calls)
    assert [each.tolist() for each in results] == [[1, 4], [1, 0, 1, 0]]


def test_keys_out_of_range(implementation):
    with Cases(implementation, "group_by") as cases:
        cases.add((i32([2, 0, 4, 1, 3]), i32([1, 0, 2])), jb.group_by, i32([2, -1, 0, 7, 2]), 3)


def test_padding_that_looks_real(implementation):
    with Cases(implementation, "true_indices") as cases:
        mask = np.array([True, False, True])
        cases.add((i32([0, 2, 3, 3]), i32(2)), jb.true_indices, mask, size=4)


def test_repeat_interleave(implementation):
    rows = [
        ([5, 6, 7, 8, 9], [0, 2, 0, 1, 0], [6, 6, 8]),
        ([7, 8, 9], [2, 1, 0], [7, 7, 8, 0, 0, 0]),
        ([], [], [0, 0, 0]),
        ([5, 6, 7], [3, -4, 5], [5, 5, 5, 7]),
        ([5, 6, 7, 8], [2**31 - 1, 2**31 - 1, 3, 1], [5, 5, 5, 5]),
    ]

    def mapped_over_counts(x, counts, **options):
        return jax.vmap(lambda row: jb.repeat_interleave(x, row, size=3, **options))(counts)

    with Cases(implementation, "repeat_interleave") as cases:
        for x, counts, expected in rows:
            cases.add(i32(expected), jb.repeat_interleave, i32(x), i32(counts), size=len(expected))
        expected = i32([[5, 6, 6], [5, 5, 5]])
        cases.add(expected, mapped_over_counts, i32([5, 6]), i32([[1, 2], [3, 0]]))
    with pytest.raises(ValueError, match="jax_enable_x64"):
        jb.repeat_interleave(i32([5, 6]), np.array([2**31, 2]), implementation=implementation)


def test_bfloat16_gradient_does_not_stall(implementation):
    x, ones, backward = np.ones(1, BF16), np.ones(1000, BF16), pull_back(jb.repeat_interleave)
    with Cases(implementation, "repeat_interleave_grad") as cases:
        cases.add(np.array([1000], BF16), backward, x, ones, i32([1000]), size=1000)
    with Cases(implementation, "repeat_grad") as cases:
        cases.add(np.array([1000], BF16), backward, x, ones, [1000])


def test_replicated_counts_reach_every_shard(platform, implementation):
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(platform)[:4], ("x",)), jax.P("x"))
    x = jax.device_put(i32(range(36)).reshape(12, 3), rows)
    result = jb.repeat_interleave(x, [2, 0, 1], 1, implementation=implementation)
    assert result.tolist() == [[r, r, r + 2] for r in range(0, 36, 3)]


def test_gaps_between_runs(implementation):
    ids = i32([0, 1, 1, 0, 2, 4, 4, 0, 3, 3, 0, 3])

    def program(ids):
        runs = jb.unique_consecutive(ids, where=ids != 0, size=5, return_index=True)
        cuts = {"counts": runs.counts, "starts": runs.index}
        return jb.segment_reduce(i32(range(12)), "sum", **cuts, implementation=implementation)

    calls = ["unique_consecutive", *if_native(implementation, "segment_reduce")]
    assert run(program, ids, calls=calls).tolist() == [3, 4, 11, 17, 11]


@pytest.mark.parametrize(("dtype", "length"), [(BF16, 1000), (np.float32, 2**25)])
def test_sum_of_a_segment_does_not_stall(implementation, dtype, length):
    def program(x):
        options = {"counts": [length], "implementation": implementation}
        return jb.segment_reduce(x, "sum", **options)[0], jb.segment_scan(x, **options)[-1]

    calls = if_native(implementation, "segment_reduce", "segment_scan")
    assert run(program, jnp.ones(length, dtype), calls=calls) == (length, length)


@pytest.mark.parametrize(
    ("dtype", "length", "segments", "calls"),
    [
        (BF16, 1000, 1, None),
        (np.float32, 2**25, 2**23 + 1, None),
        (np.float32, 2**25, 2**23, ["segment_sum"]),
        (np.float32, 2**25, 10_000, ["segment_sum"]),
        (np.float32, 2**25, 5000, ["segment_sum"]),
        (np.float32, 2**25, 1, ["segment_sum"]),
    ],
)
def test_sum_by_ids_does_not_stall(platform, dtype, length, segments, calls):
    def program(x):
        return jb.segment_sum(x, jnp.zeros(length, np.int8), segments)[0]

    assert run(program, jnp.ones(length, dtype), calls=calls or small_sum(platform)) == length


def test_derivatives_of_reductions(implementation):
    def reduce(op, counts):
        return lambda x: jb.segment_reduce(x, op, counts=counts, implementation=implementation)

    def value_and_gradient(function, x):
        y, backward = jax.vjp(function, f32(x))
        return y.tolist(), backward(jnp.ones_like(y))[0].tolist()

    value, tangent = jax.jvp(reduce("mean", [2, 0]), (f32([2, 4]),), (f32([1, 1]),))
    assert (value.tolist(), tangent.tolist()) == ([3, 0], [1, 0])
    assert value_and_gradient(reduce("max", [2]), [1, 2, nan]) == ([2], [0, 1, 0])
    assert value_and_gradient(reduce("prod", [3]), [2, 0, 5]) == ([0], [0, 10, 0])
    assert value_and_gradient(reduce("logsumexp", [2]), [-inf, -inf]) == ([-inf], [0, 0])


def test_nan_in_a_maximum_wherever_it_falls_in_a_piece(implementation):
    x = np.tile(f32([1, nan, 3, 2, 0]), 9001)
    result = jb.segment_reduce(x, "max", counts=[3, 1, 1] * 9001, implementation=implementation)
    np.testing.assert_array_equal(result, [nan, 2, 0] * 9001)
    x = np.where(np.arange(20_000) == np.arange(0, 20_000, 67)[:, None], f32(nan), f32(1))
    result = jb.segment_reduce(x, "max", counts=[20_000], axis=1, implementation=implementation)
    assert np.isnan(result).all()


def test_softmax(implementation):
    def with_gradient(x, counts):
        y, backward = jax.vjp(
            lambda x: jb.segment_softmax(x, counts=counts, implementation=implementation), x
        )
        return np.asarray(y), np.asarray(backward((np.arange(len(x)) % 7).astype(x.dtype))[0])

    y, gradient = with_gradient(f32([-inf, -inf, 7]), [2, 1])
    assert (y.tolist(), gradient.tolist()) == ([0, 0, 1], [0, 0, 0])
    y, gradient = with_gradient(np.zeros(70_000, np.float16), [70_000])
    assert (y == np.float16(1 / 70_000)).all()
    np.testing.assert_allclose(gradient, (np.arange(70_000) % 7 - 3) / 70_000, atol=6e-8)
