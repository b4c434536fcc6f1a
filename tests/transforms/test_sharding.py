"""Sharding over four CPU devices, over two processes, and over four mock GPUs."""

import functools
import socket

import jax
import numpy as np
import pytest
import reference
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from operations import EXAMPLES, FUSING, LENGTH, RUN_LENGTH, each_of
from programs import (
    NATIVE,
    assert_trees_same,
    collectives,
    if_native,
    native_calls,
    output_of,
    shapes_of_native_results,
    start_python,
)
from samples import assert_same, random_bits, random_counts

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("on_cpu")
modes = pytest.mark.parametrize(
    "mode", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"]
)


def make_mesh(mode):
    return Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("a", "b"), axis_types=(mode, mode))


def place(mesh, spec, *arrays):
    return [jax.device_put(x, NamedSharding(mesh, spec if np.ndim(x) else P())) for x in arrays]


def both_ways(example, implementation="native"):
    """Returns a function that gives the results and the cotangent of `x`."""

    def function(cotangent, x, *others):
        results, pull_back = jax.vjp(
            lambda x: example(x, *others, implementation=implementation)[0], x
        )
        if example.backward:
            return [results], pull_back(cotangent)
        return example(x, *others, implementation=implementation), pull_back(cotangent)

    return function


def check_values(example, results, cotangent, *operands):
    assert_trees_same(results[0], example.expected(*operands))
    expected = example.expected_pull_back(cotangent, *operands)
    for actual, wanted in zip(results[1], expected, strict=False):
        np.testing.assert_array_equal(actual, wanted)


def check_is_local(example, compiled, shard, implementation="native"):
    assert collectives(compiled) == []
    calls = if_native(implementation, example.forward, *example.backward)
    assert set(native_calls(compiled)) == set(calls)
    assert all(shape[: len(shard)] == shard for shape in shapes_of_native_results(compiled))


@modes
@each_of(EXAMPLES)
def test_sharded_batch_needs_no_communication(example, mode, implementation):
    mesh, operands = make_mesh(mode), example.operands(4, 6)
    arguments = example.cotangent(*operands), *operands
    placed = place(mesh, P("a", "b"), *arguments)
    with jax.set_mesh(mesh):
        compiled = jax.jit(both_ways(example, implementation)).lower(*placed).compile()
    check_is_local(example, compiled, (2, 3), implementation)
    check_values(example, compiled(*placed), *arguments)


@modes
@each_of(FUSING)
def test_sharded_batch_needs_no_communication_by_default(example, mode):
    mesh, operands = make_mesh(mode), example.operands(4, 6)
    arguments = example.cotangent(*operands), *operands
    placed = place(mesh, P("a", "b"), *arguments)
    compiled = jax.jit(both_ways(example, None)).lower(*placed).compile()
    assert collectives(compiled) == []
    assert sorted(native_calls(compiled)) == sorted([example.forward, *example.backward])
    check_values(example, compiled(*placed), *arguments)


@modes
def test_unique_takes_a_sharded_fill_value_for_each_row(mode):
    mesh, x = make_mesh(mode), random_bits((4, 6, 9), np.int8) // 32
    fills = np.arange(4, dtype=np.int8)
    placed = *place(mesh, P("a", "b"), x), *place(mesh, P("a"), fills)
    with jax.set_mesh(mesh):
        function = jax.vmap(lambda x, fill: jb.unique(x, fill_value=fill))
        compiled = jax.jit(function).lower(*placed).compile()
    assert (collectives(compiled), native_calls(compiled)) == ([], ["unique"])
    assert shapes_of_native_results(compiled) == [(2, 3, 9)]
    expected = reference.unique(x, fill_value=np.broadcast_to(fills[:, None], (4, 6)))
    assert_trees_same(compiled(*placed), expected[:3])


@modes
@each_of(EXAMPLES)
def test_vmap_over_a_sharded_axis_needs_no_communication(example, mode):
    mesh, operands = make_mesh(mode), example.operands(12)
    arguments = example.cotangent(*operands), *operands
    placed = place(mesh, P(("a", "b")), *arguments)
    mapped = jax.vmap(both_ways(example), (0, 0, 0, None)[: len(arguments)])
    compiled = jax.jit(mapped).lower(*placed).compile()
    check_is_local(example, compiled, (3,))
    check_values(example, compiled(*placed), *arguments)


@each_of(EXAMPLES)
def test_vmap_in_shard_map_needs_no_communication(example):
    mesh, operands = make_mesh(AxisType.Explicit), example.operands(4, 6)
    arguments = example.cotangent(*operands), *operands
    placed = place(mesh, P("a", "b"), *arguments)
    mapped = jax.vmap(both_ways(example), (0, 0, 0, None)[: len(arguments)])
    function = jax.shard_map(mapped, mesh=mesh, out_specs=P("a", "b"), check_vma=True)
    compiled = jax.jit(function).lower(*placed).compile()
    check_is_local(example, compiled, (2, 3))
    check_values(example, compiled(*placed), *arguments)


@each_of(EXAMPLES)
def test_shard_map_over_part_of_the_mesh_leaves_the_rest_sharded(example):
    mesh, operands = make_mesh(AxisType.Auto), example.operands(4, 6)
    placed = place(mesh, P("a", "b"), *operands)
    specs = (P("a"), P("a"), P())[: len(operands)]
    function = jax.shard_map(example, mesh=mesh, in_specs=specs, out_specs=P("a"), axis_names={"a"})
    compiled = jax.jit(function).lower(*placed).compile()
    assert collectives(compiled) == []
    assert [shape[:2] for shape in shapes_of_native_results(compiled)] == [(2, 3)]
    assert_trees_same(compiled(*placed), example.expected(*operands))


@each_of(EXAMPLES)
def test_result_in_shard_map_varies_as_the_operand_does(example):
    operands = example.operands(4)
    specs = (P("a"), P("a"), P())[: len(operands)]
    function = jax.shard_map(example, mesh=make_mesh(AxisType.Auto), in_specs=specs, out_specs=P())
    with pytest.raises(ValueError, match="replication"):
        jax.eval_shape(function, *operands)


@modes
@each_of(RUN_LENGTH)
def test_rows_may_share_a_replicated_control_and_fill_value(example, mode):
    mesh, (x, control, fill) = make_mesh(mode), example.operands(12)
    operands = x, control[0], fill
    cotangent = example.cotangent(*operands)
    placed = place(mesh, P(("a", "b")), cotangent, x) + place(mesh, P(), *operands[1:])

    def function(cotangent, *operands):
        return example(*operands), example.pull_back(cotangent, *operands)

    compiled = jax.jit(function).lower(*placed).compile()
    assert collectives(compiled) == ["all-reduce"]
    assert {shape[0] for shape in shapes_of_native_results(compiled)} == {3}
    check_values(example, compiled(*placed), cotangent, *operands)


@modes
@each_of(RUN_LENGTH)
def test_replicated_x_may_meet_a_sharded_control(example, mode):
    mesh, operands = make_mesh(mode), example.operands(4)
    weights = example.cotangent(*operands)
    placed = place(mesh, P(), operands[0]) + place(mesh, P("a"), *operands[1:], weights)

    def loss(x, control, fill, weights):
        return (example(x, control, fill)[0] * weights).sum()

    total, gradient = jax.jit(jax.value_and_grad(loss))(*placed)
    assert total == (example.expected(*operands)[0] * weights).sum()
    np.testing.assert_array_equal(gradient, example.expected_pull_back(weights, *operands)[0])


@each_of(RUN_LENGTH)
def test_gradients_of_operands_that_shard_map_replicates_are_summed(example):
    mesh, (x, control, fill) = make_mesh(AxisType.Auto), example.operands(4)
    rows = x[[0] * 4]
    cotangent = example.cotangent(rows, control, fill)
    function = jax.shard_map(
        lambda x, control, fill: example(x, control, fill)[0],
        mesh=mesh,
        in_specs=(P(), P(("a", "b")), P()),
        out_specs=P(("a", "b")),
    )

    def loss(x, fill):
        return (function(x, control, fill) * cotangent).sum()

    x_bar, fill_bar = jax.jit(jax.grad(loss, (0, 1)))(x[:1], fill)
    expected = example.expected_pull_back(cotangent, rows, control, fill)
    np.testing.assert_array_equal(x_bar[0], expected[0].sum(0))
    assert fill_bar == expected[1]


@modes
@each_of(EXAMPLES)
def test_sharded_row_gives_the_right_answer_or_says_to_reshard(example, mode):
    mesh, operands = make_mesh(mode), example.operands(4)
    placed = place(mesh, P("a", "b"), *operands)
    if mode == AxisType.Explicit and not example.keeps_row_sharding:
        with pytest.raises(ValueError, match=f"^{example.name}: axis 1 .* jax.sharding.reshard"):
            example(*placed)
        return
    cotangent = example.cotangent(*operands)
    spec = P("a", "b") if cotangent.shape[-1] == LENGTH else P("a")
    results = jax.jit(both_ways(example))(*place(mesh, spec, cotangent), *placed)
    check_values(example, results, cotangent, *operands)


@modes
@pytest.mark.parametrize("implementation", [None, "native", "xla"])
def test_axes_behind_the_one_worked_on_may_be_sharded(mode, implementation):
    x, counts = np.arange(72, dtype=np.float32).reshape(4, 3, 6), random_counts((4, 3))

    def function(x):
        return [
            jb.flip(x, 1, implementation=implementation),
            jb.repeat(x, (2, 1), implementation=implementation),
            jb.repeat_interleave(x, 2, 1, implementation=implementation),
            jb.repeat_interleave(x, counts, 1, size=5, implementation=implementation),
        ]

    def with_gradient(x):
        results, pull_back = jax.vjp(function, x)
        return results, pull_back(results)

    results, (gradient,) = jax.jit(with_gradient)(*place(make_mesh(mode), P("a", None, "b"), x))
    decoded = reference.repeat_interleave(x, counts, 1, 5)
    assert_trees_same(results, [x[:, ::-1], np.tile(x, (2, 1)), np.repeat(x, 2, 1), decoded])
    assert_same(gradient, 5 * x + reference.sum_segments(decoded, counts, 1))


def test_explicit_sharding_that_flattening_would_lose_says_to_reshard():
    (x,) = place(make_mesh(AxisType.Explicit), P(None, "a"), np.ones((4, 4), np.float32))
    with pytest.raises(ValueError, match=r"^repeat_interleave: .* jax.sharding.reshard"):
        jb.repeat_interleave(x, 2)


@each_of(RUN_LENGTH)
def test_batches_that_are_sharded_in_different_ways_say_to_reshard(example):
    mesh, (x, control, fill) = make_mesh(AxisType.Explicit), example.operands(4, 4)
    for spec in (P("b"), P(None, "a")):
        with pytest.raises(ValueError, match=f"^{example.name}: .* jax.sharding.reshard"):
            example(*place(mesh, P("a"), x), *place(mesh, spec, control), fill)


def test_operations_that_act_on_no_axis_are_called_on_shards():
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    placed = place(make_mesh(AxisType.Auto), P("a", "b"), x)
    function = jax.grad(
        lambda x: (jb.repeat(jb.flip(x, (), **NATIVE), (1, 1), **NATIVE) ** 2).sum()
    )
    compiled = jax.jit(function).lower(*placed).compile()
    assert [shape[:2] for shape in shapes_of_native_results(compiled)] == [(2, 3)] * 4
    assert_same(compiled(*placed), 2 * x)


def test_inplace_flip_in_shard_map_needs_no_second_buffer():
    mesh, x = make_mesh(AxisType.Explicit), random_bits((8, 10_001), np.int32)
    flip = functools.partial(jb.flip, axis=1, inplace=True)
    function = jax.jit(jax.shard_map(flip, mesh=mesh, out_specs=P(("a", "b"))), donate_argnums=0)
    placed = place(mesh, P(("a", "b")), x.copy())
    compiled = function.lower(*placed).compile()
    assert native_calls(compiled) == ["flip"]
    assert compiled.memory_analysis().temp_size_in_bytes < 1000
    assert_same(compiled(*placed), x[:, ::-1])


@modes
def test_inplace_flip_of_a_sharded_batch_needs_no_communication(mode):
    x = random_bits((8, 101), np.int32)
    placed = place(make_mesh(mode), P(("a", "b")), x)
    compiled = jax.jit(lambda x: jb.flip(x, 1, inplace=True)).lower(*placed).compile()
    assert (collectives(compiled), shapes_of_native_results(compiled)) == ([], [(2, 101)])
    assert_trees_same([compiled(*placed), *placed], [x[:, ::-1], x])


def test_two_processes_work_on_their_own_shards():
    source = """
        import sys
        import jax
        jax.distributed.initialize(
            sys.argv[1], 2, int(sys.argv[2]), cluster_detection_method="deactivate",
            coordinator_bind_address=sys.argv[1],
        )
        import numpy as np
        import jax_baracuda as jb
        from operations import EXAMPLES
        from programs import collectives, shapes_of_native_results
        from samples import assert_same

        rows = jax.NamedSharding(jax.make_mesh((2,), ("x",)), jax.P("x"))
        def place(x):
            return jax.make_array_from_callback(x.shape, rows, x.__getitem__) if x.ndim else x
        def check(result, expected):
            (shard,) = result.addressable_shards
            assert_same(shard.data, expected[shard.index])

        inputs = [example.operands(6) for example in EXAMPLES]
        placed = jax.tree.map(place, inputs)
        program = jax.jit(lambda inputs: [f(*each) for f, each in zip(EXAMPLES, inputs)])
        compiled = program.lower(placed).compile()
        assert collectives(compiled) == []
        assert [shape[0] for shape in shapes_of_native_results(compiled)] == [3] * len(EXAMPLES)
        jax.tree.map(check, compiled(placed), [f.expected(*x) for f, x in zip(EXAMPLES, inputs)])

        # The default size depends on counts that only the other process holds.
        x, counts = place(np.array([[5], [6]], "i4")), place(np.array([[1], [3]], "i4"))
        check(jb.repeat_interleave(x, counts, 1), np.array([[5, 0, 0], [6, 6, 6]], "i4"))
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [start_python(source, address, rank, JAX_PLATFORMS="cpu") for rank in range(2)]
    try:
        for process in processes:
            output_of(process)
    finally:
        for process in processes:
            process.kill()


def test_four_devices_compile_to_calls_on_shards(platform):
    """On CUDA, one GPU poses as four, which is enough to compile."""
    source = """
        import sys
        import jax
        import numpy as np
        if sys.argv[1] == "cuda":
            jax.config.update("jax_mock_gpu_topology", "4x1x1")
        else:
            jax.config.update("jax_platforms", "cpu")
            jax.config.update("jax_num_cpu_devices", 4)
        from operations import EXAMPLES
        from programs import collectives, native_calls, shapes_of_native_results

        mesh = jax.sharding.Mesh(np.array(jax.devices(sys.argv[1])), ("x",))
        def abstract(x):
            sharding = jax.NamedSharding(mesh, jax.P("x") if x.ndim else jax.P())
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)
        def program(inputs):
            return [(f(*x), f.pull_back(y, *x)[0]) for f, (y, *x) in zip(EXAMPLES, inputs)]

        inputs = [(f.cotangent(*f.operands(12)), *f.operands(12)) for f in EXAMPLES]
        lowered = jax.jit(program).lower(jax.tree.map(abstract, inputs))
        # The other devices' processes do not exist, so they can take no share of the tuning.
        compiled = lowered.compile({"xla_gpu_shard_autotuning": False})
        print("collectives", collectives(compiled))
        print("rows", {shape[0] for shape in shapes_of_native_results(compiled)})
        print("targets", len(set(native_calls(compiled))))
    """
    output = output_of(start_python(source, platform))
    targets = {name for each in EXAMPLES for name in (each.forward, *each.backward)}
    assert f"collectives []\nrows {{3}}\ntargets {len(targets)}\n" in output, output
