"""Selecting, grouping and keys of several parts under transformations, sharding and export."""

import functools
import re

import jax
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from programs import (
    GROUPED_SUM,
    assert_trees_same,
    collectives,
    if_native,
    native_calls,
    run,
    shapes_of_native_results,
    small_sum,
)
from selection_operations import SELECTION_EXAMPLES, calls_with, check, operands, program

import jax_baracuda as jb

modes = pytest.mark.parametrize(
    "mode", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"]
)
each_example = pytest.mark.parametrize("example", SELECTION_EXAMPLES, ids=lambda each: each.name)
EXAMPLE = {each.name: each for each in SELECTION_EXAMPLES}
ROWS = (0, 0, None)


def compile_for(function, *arguments):
    return jax.jit(function).lower(*arguments).compile()


def make_mesh(mode):
    return Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("a", "b"), axis_types=(mode, mode))


def place(mesh, spec, *arrays):
    return [jax.device_put(x, NamedSharding(mesh, spec if np.ndim(x) else P())) for x in arrays]


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(("implementation", "x64"), [(None, False), (None, True), ("xla", True)])
def test_nested_vmap_makes_the_calls_of_one_row(platform, implementation, x64):
    x, *others = arguments = operands(4, 6)
    function = functools.partial(program, implementation=implementation)
    mapped = jax.vmap(jax.vmap(function, ROWS), (2, *ROWS[1:]))
    with jax.enable_x64(x64):
        calls = if_native(implementation, *calls_with(small_sum(platform)))
        check(run(mapped, np.moveaxis(x, 0, 2), *others, calls=calls), *arguments)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("mapped", range(3), ids=["x", "keys", "fill"])
def test_vmap_with_one_operand_mapped(platform, mapped):
    """Each mapped call has a batch of its own, whose rows share the keys and the fill value."""
    x, keys, _ = operands(3, 2)
    all_rows = x, keys[:, 0], np.float32([5, 6, 7])

    def pick(index):
        return [each[index if i == mapped else 0] for i, each in enumerate(all_rows)]

    axes = tuple(0 if i == mapped else None for i in range(3))
    calls = calls_with(small_sum(platform))
    results = jax.device_get(run(jax.vmap(program, axes), *pick(slice(None)), calls=calls))
    for i in range(3):
        check(jax.tree.map(lambda each, i=i: each[i], results), *pick(i))


@pytest.mark.usefixtures("device")
def test_vmap_over_an_empty_axis():
    check(run(jax.vmap(program, ROWS), *operands(0), calls=[]), *operands(0))


@pytest.mark.usefixtures("device")
def test_gradient_through_scan_cond_and_checkpoint():
    x, keys, fill = arguments = operands(4)

    def both_ways(example, x, keys, taken):
        def loss(x):
            def step(_, row):
                term = jax.checkpoint(lambda *row: example(*row, fill))
                return None, lax.cond(taken, term, lambda x, keys: term(-x, keys), *row)

            results = lax.scan(step, None, (x, keys))[1]
            return (results[0].astype(np.float32) ** 2).sum() / 2, results

        gradient, results = jax.grad(loss, has_aux=True)(x)
        return [*results, gradient] if results[0].dtype == x.dtype else results

    def function(*inputs):
        return {name: both_ways(each, *inputs) for name, each in EXAMPLE.items()}

    check(jax.jit(function)(x, keys, True), *arguments)


@pytest.mark.usefixtures("device")
def test_tangents_and_hessians_are_those_of_the_linear_maps():
    """With its keys held fixed, each first result is `A @ x`, so the gradient is `A.T @ A @ x`."""
    x, keys, _ = operands()
    arguments = x, keys, np.float32(0)
    examples = [EXAMPLE[name] for name in ("compress", "segment_sum", "unique")]

    def derivatives(example, x):
        def gradient(x):
            return example.both_ways(x, *arguments[1:])[-1]

        tangent = jax.jvp(lambda x: example(x, *arguments[1:])[0], (x,), (x,))[1]
        return tangent, jax.jvp(gradient, (x,), (x,))[1], jax.vjp(gradient, x)[1](x)[0]

    results = jax.jit(lambda x: [derivatives(each, x) for each in examples])(x)
    for example, result in zip(examples, results, strict=True):
        values, *_, gradient = example.reference(*arguments)
        assert_trees_same(result, [values, gradient, gradient], example.name)


@pytest.mark.usefixtures("on_cpu")
@modes
def test_sharded_batch_needs_no_communication(mode, implementation):
    mesh, arguments = make_mesh(mode), operands(4, 6)
    placed = place(mesh, P("a", "b"), *arguments)
    with jax.set_mesh(mesh):
        compiled = compile_for(functools.partial(program, implementation=implementation), *placed)
    assert (collectives(compiled), native_calls(compiled)) == (
        [],
        if_native(implementation, *calls_with(small_sum("cpu"))),
    )
    assert all(shape[:2] == (2, 3) for shape in shapes_of_native_results(compiled))
    check(compiled(*placed), *arguments)


@pytest.mark.usefixtures("on_cpu")
@modes
def test_sharded_rows_may_share_replicated_keys(mode):
    mesh, (x, keys, fill) = make_mesh(mode), operands(4, 6)
    placed = place(mesh, P("a", "b"), x) + place(mesh, P(), keys[0, 0], fill)
    compiled = compile_for(program, *placed)
    assert collectives(compiled) == []
    check(compiled(*placed), x, keys[0, 0], fill)


@pytest.mark.usefixtures("on_cpu")
def test_vmap_in_shard_map_needs_no_communication():
    mesh, arguments = make_mesh(AxisType.Explicit), operands(4, 6)
    placed = place(mesh, P("a", "b"), *arguments)
    function = jax.shard_map(jax.vmap(program, ROWS), mesh=mesh, out_specs=P("a", "b"))
    compiled = compile_for(function, *placed)
    assert collectives(compiled) == []
    check(compiled(*placed), *arguments)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("spec", [P("a", None, "b"), P("a", None, None, "b")], ids=["axis", "last"])
def test_any_automatic_sharding_gives_the_right_answer(spec):
    mesh, (x, keys, fill) = make_mesh(AxisType.Auto), operands(4, 6, length=8)
    placed = place(mesh, spec, x) + place(mesh, P(*spec[:3]), keys, fill)
    check(jax.jit(program)(*placed), x, keys, fill)


@pytest.mark.usefixtures("on_cpu")
@each_example
def test_explicitly_sharded_axis_says_to_reshard(example):
    placed = place(make_mesh(AxisType.Explicit), P("a", "b"), *operands(4, length=8))
    with pytest.raises(ValueError, match=f"^{example.name}: axis . .* jax.sharding.reshard"):
        jax.eval_shape(example, *placed)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("name", ["compress", "segment_sum"])
def test_explicitly_sharded_features_stay_where_they_are(name):
    mesh, (x, keys, fill) = make_mesh(AxisType.Explicit), operands(4)
    placed = place(mesh, P("a", None, "b"), x) + place(mesh, P("a"), keys, fill)
    compiled = compile_for(functools.partial(EXAMPLE[name].both_ways, implementation=None), *placed)
    assert collectives(compiled) == []
    assert_trees_same(compiled(*placed), EXAMPLE[name].reference(x, keys, fill))


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("function", [jb.unique, jb.unique_consecutive])
def test_axes_of_a_key_must_be_whole_and_keep_the_batchs_explicit_sharding(function):
    mesh, x = make_mesh(AxisType.Explicit), np.zeros((4, 5, 2, 1, 2), np.float32)
    encode = functools.partial(function, axis=1, size=3)
    values = jax.eval_shape(encode, *place(mesh, P("a"), x)).values
    assert (values.shape, values.sharding.spec) == ((4, 3, 2, 1, 2), P("a", *[None] * 4))
    with pytest.raises(ValueError, match=f"^{function.__name__}: axis 4 .* jax.sharding.reshard"):
        jax.eval_shape(encode, *place(mesh, P("a", None, None, None, "b"), x))


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("name", ["group_by", "segment_sum"])
def test_reduced_keys_are_refused(name):
    x, keys, fill = operands()
    (keys,) = place(make_mesh(AxisType.Explicit), P(None, reduced={"b"}), keys)
    with pytest.raises(ValueError, match=f"^{name}: .*reduced over .*reshard"):
        jax.eval_shape(EXAMPLE[name], x, keys, fill)


def export(function, arguments, shapes):
    """Exporting for TPU too traces the XLA form with symbolic shapes."""
    exported = jax.export.export(
        jax.jit(function), platforms=("cpu", "cuda", "tpu"), disabled_checks=jb.export_checks()
    )(*jax.export.symbolic_args_specs(arguments, shapes))
    return jax.export.deserialize(exported.serialize())


# A build without CUDA kernels exports the XLA form for CUDA.
exports = pytest.mark.filterwarnings("ignore:jax_baracuda was built without CUDA")


@pytest.mark.usefixtures("device")
@exports
def test_export_with_symbolic_shapes_takes_short_and_long_rows():
    function = functools.partial(program, implementation=None)
    exported = export(function, operands(2), ("b, n, _", "b, n", ""))
    for arguments in (operands(3), operands(2, length=40_001)):
        check(run(exported.call, *arguments, calls=calls_with(GROUPED_SUM)), *arguments)


@pytest.mark.usefixtures("device")
@exports
def test_sizes_numbers_of_groups_and_widths_of_keys_may_be_symbolic():
    def function(x, keys):
        length, width = x.shape
        return [
            jb.compress(x, where=keys > 0, size=length + width),
            jb.true_indices(keys > 0, size=width),
            jb.group_by(keys, width),
            jb.segment_sum(x, keys, width),
            jb.unique(x, axis=0, size=width),
        ]

    arguments = np.float32([[2, 1], [1, 3], [2, 1]]), np.int32([1, 2, 1])
    results = jax.jit(export(function, arguments, ("n, k", "n")).call)(*arguments)
    assert (type(results[2]), type(results[4])) == (jb.Groups, jb.Runs)
    assert [each.tolist() for each in jax.tree.leaves(results)] == [
        *([[2, 1], [1, 3], [2, 1], [0, 0], [0, 0]], 3),
        *([0, 1], 3),
        *([0, 2, 1], [0, 2]),
        [[0, 0], [4, 2]],
        *([[1, 3], [2, 1]], [1, 2], 2),
    ]


@pytest.mark.usefixtures("device")
def test_switches_and_checkify_raise_no_false_alarm():
    arguments = operands(4)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        error, results = jax.jit(checkify.checkify(program, checkify.all_checks))(*arguments)
    assert error.get() is None
    check(results, *arguments)
    with (
        jax.debug_nans(True),
        jax.debug_infs(True),
        jax.enable_checks(True),
        jax.check_tracer_leaks(True),
        jax.disable_jit(True),
    ):
        results = program(*arguments)
    check(results, *arguments)


@pytest.mark.usefixtures("device")
def test_nan_in_a_sum_raises_unless_its_id_is_dropped():
    data = np.float32([1, np.nan])
    with jax.debug_nans(True):
        assert jb.segment_sum(data, np.int32([0, 1]), 1).tolist() == [1]
        with pytest.raises(FloatingPointError, match=r"\(nan\) .* segment_sum"):
            jb.segment_sum(data, np.int32([0, 0]), 1)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_explain_has_a_plan_for_each_call_and_xla_sorts_nothing(built_for):
    for length, sum_calls in [(9, small_sum(built_for)), (100_000, ("segment_sum",))]:
        ops = sorted(each.removesuffix("_parts") for each in calls_with(sum_calls))
        shapes = jax.eval_shape(lambda *arguments: arguments, *operands(2, length=length))
        plans = jb.explain(program, *shapes, platform=built_for)
        assert sorted(plan.op for plan in plans) == ops
        assert all(plan.deterministic and not plan.fuses for plan in plans)
        assert [plan.op for plan in plans if not plan.bit_exact] == [sum_calls[-1]]
        lowered = jax.jit(program).trace(*shapes).lower(lowering_platforms=(built_for,))
        assert not re.search(r"stablehlo\.(sort|while)", lowered.as_text())
