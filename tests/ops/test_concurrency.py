"""The kernels whose blocks or threads cooperate give the same bits, however they are scheduled."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import segment_reference
import selection_reference
from programs import NATIVE, TARGETS, assert_trees_same, native_calls, pull_back
from samples import random_counts, random_runs

import jax_baracuda as jb
from jax_baracuda._ops.segment_scan import Recurrence

NO_GRAPHS = {"xla_gpu_enable_command_buffer": ""}
GRAPHS = {"xla_gpu_enable_command_buffer": "FUSION,CUSTOM_CALL", "xla_gpu_graph_min_graph_size": 1}
with_and_without_graphs = pytest.mark.parametrize(
    ("platform", "compiler_options"),
    [("cpu", {}), ("cuda", NO_GRAPHS), ("cuda", GRAPHS)],
    ids=["cpu", "cuda", "cuda-graphs"],
    indirect=["platform"],
)


def make_inputs(length, seed):
    """The terms are such that the bits of their sums depend on the order of the additions."""
    counts = random_counts(length // 16, seed=seed)
    counts[len(counts) // 2] = length // 2
    terms = np.random.default_rng(seed).standard_normal(length, np.float32)
    return random_runs(length, np.int32, 50, seed), counts, terms


def selection_inputs(keys, terms):
    """Sorting is the slowest, so it gets shorter rows. The ids need more than one pass."""
    short, ids = slice(len(terms) // 8), terms.view(np.int32) & 1023
    return keys > 0, ids, ids[short], keys[short].reshape(-1, 2)


def select_and_group(keys, terms):
    where, all_ids, ids, pairs = selection_inputs(keys, terms)
    (values, count), backward = jax.vjp(lambda x: jb.compress(x, where=where), terms)
    return [
        (values, count),
        backward((terms, np.zeros((), jax.dtypes.float0))),
        jb.true_indices(where),
        jb.group_by(ids, 1000).order,
        jb.group_by(ids[: 2**14], 100).order,
        jb.unique(ids, size=1024, return_index=True, return_inverse=True),
        jb.unique(pairs, axis=0, size=200),
        jb.unique_consecutive(pairs, axis=0),
        jb.segment_sum(terms, all_ids, 1000),
    ]


def check_selection(results, keys, terms):
    where, all_ids, ids, pairs = selection_inputs(keys, terms)
    exact = [
        selection_reference.compress(terms, where),
        selection_reference.put_back(terms, where),
        selection_reference.true_indices(where),
        selection_reference.group_by(ids, 1000).order,
        selection_reference.group_by(ids[: 2**14], 100).order,
        reference.unique(ids, 1024),
        reference.unique(pairs, 200, axis=0)[:3],
        reference.encode(pairs, axis=0)[:3],
    ]
    assert_trees_same(results[:-1], exact)
    sums = selection_reference.segment_sum(terms, all_ids, 1000)
    np.testing.assert_allclose(results[-1], sums, atol=1e-3)


def program(keys, counts, terms):
    size, runs = len(terms), terms[: len(counts)]
    return [
        tuple(jb.unique_consecutive(keys, size=size // 16)),
        jb.repeat_interleave(runs, counts, size=size),
        pull_back(jb.repeat_interleave)(runs, terms, counts, size=size),
        pull_back(jb.tile)(terms[:16], terms, size // 16, **NATIVE),
        jb.cast(jb.tile(jb.flip(counts, **NATIVE), 2, **NATIVE), np.float32, **NATIVE),
        tuple(jb.unique(terms[: 2**13].reshape(4, -1))),
        jb.segment_index(counts, size=size),
        jb.segment_reduce(terms, "logsumexp", counts=counts),
        jax.jvp(lambda x: jb.segment_softmax(x, counts=counts), (terms,), (terms,)),
        jb.segment_scan(terms, counts=counts),
        Recurrence("native", 0, False, True)(terms, jnp.sign(terms), counts)[0],
        select_and_group(keys, terms),
    ]


def check(results, keys, counts, terms):
    size, (*results, selected) = len(terms), results
    check_selection(selected, keys, terms)
    exact = [
        reference.encode(keys, size // 16)[:3],
        reference.repeat_interleave(terms[: len(counts)], counts, 0, size),
        np.tile(counts[::-1], 2).astype(np.float32),
        reference.unique(terms[: 2**13].reshape(4, -1))[:3],
        [each[0] for each in segment_reference.index(counts[None], size)],
    ]
    assert_trees_same([*results[:2], *results[4:7]], exact)
    row = terms[None]
    rounded = [
        segment_reference.reduce(row, "logsumexp", counts),
        segment_reference.softmax(row, counts),
        segment_reference.softmax(row, counts, cotangent=row),
        segment_reference.scan(row, "sum", counts),
        segment_reference.recurrence(row, np.sign(row), counts, reverse=True),
    ]
    for result, expected in zip(jax.tree.leaves(results[7:]), rounded, strict=True):
        segment_reference.assert_close(result, expected[0], scale=np.nanmax(expected))
    np.testing.assert_allclose(results[2], reference.sum_segments(terms, counts, 0), atol=0.1)
    np.testing.assert_allclose(results[3], reference.sum_copies(terms, (16,)), atol=0.1)


@pytest.mark.codegen
@with_and_without_graphs
def test_thousand_repeats_give_the_same_bits(platform, device, compiler_options):
    inputs = make_inputs(2**22 if platform == "cuda" else 2**17, seed=0)
    placed = jax.device_put(inputs, device)
    compiled = jax.jit(program).lower(*placed).compile(compiler_options)
    assert set(native_calls(compiled)) == set(TARGETS)
    first = compiled(*placed)
    check(first, *inputs)

    @jax.jit
    def count_changes(changes, results, first):
        pairs = zip(jax.tree.leaves(results), jax.tree.leaves(first), strict=True)
        return changes + sum(jnp.sum(a.view(np.int32) != b.view(np.int32)) for a, b in pairs)

    changes = jax.device_put(np.int32(0), device)
    for _ in range(1000):
        changes = count_changes(changes, compiled(*placed), first)
    assert changes == 0


@with_and_without_graphs
def test_eight_threads_do_not_disturb_each_other(device, compiler_options):
    inputs = [make_inputs(2**18, seed) for seed in range(8)]
    placed = jax.device_put(inputs, device)
    compiled = jax.jit(program).lower(*placed[0]).compile(compiler_options)
    assert set(native_calls(compiled)) == set(TARGETS)
    alone = [jax.device_get(compiled(*each)) for each in placed]

    def work(thread):
        check(alone[thread], *inputs[thread])
        for _ in range(15):
            assert_trees_same(compiled(*placed[thread]), alone[thread])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_xla_form_of_the_segmented_sum_repeats_too(device):
    _, counts, terms = make_inputs(2**14, seed=0)
    backward = pull_back(jb.repeat_interleave)
    function = jax.jit(
        lambda terms: backward(
            terms[: len(counts)], terms, counts, size=2**14, implementation="xla"
        )
    )
    assert len({np.asarray(function(terms)).tobytes() for _ in range(20)}) == 1


@pytest.mark.parametrize("platform", ["cuda"], indirect=True)
def test_blocks_that_wait_for_each_other_run_in_the_loops_and_branches_of_a_graph(device):
    def regroup(keys, steps):
        def step(i, keys):
            return jax.lax.cond(i != 1, lambda: jb.group_by(keys % 99, 99).order, lambda: keys)

        return jax.lax.fori_loop(0, steps, step, keys)

    keys = np.random.default_rng(0).integers(1000, size=50_000, dtype=np.int32)
    placed = jax.device_put((keys, np.int32(4)), device)
    options = GRAPHS | {"xla_gpu_enable_command_buffer": "FUSION,CUSTOM_CALL,CONDITIONAL,WHILE"}
    compiled = jax.jit(regroup).lower(*placed).compile(options)
    assert list(native_calls(compiled)) == ["group_by"]
    for _ in range(3):
        keys = np.argsort(keys % 99, kind="stable")
    for _ in range(3):
        np.testing.assert_array_equal(compiled(*placed), keys)
