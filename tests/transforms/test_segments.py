"""The operations on segments under JAX's transformations, sharding, export and checkers.

Values are held to NumPy's. Gradients are held to those of a plain call, which
`ops/test_segment_derivatives.py` checks.
"""

import functools

import jax
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from programs import collectives, native_calls, shapes_of_native_results
from segment_operations import SEGMENT_EXAMPLES, each_example, operands
from segment_reference import assert_close

import jax_baracuda as jb

modes = pytest.mark.parametrize(
    "mode", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"]
)
ROWS = (0, 0, 0, 0, None)


@functools.cache
def plain(example):
    return jax.jit(example.both_ways)


def check(example, results, *arguments):
    assert_close(results[0], example.expected(*arguments), scale=1)
    assert_close(results[1], plain(example)(*arguments)[1], scale=10)


def compile_for(function, *arguments):
    return jax.jit(function).lower(*arguments).compile()


def make_mesh(mode):
    return Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("a", "b"), axis_types=(mode, mode))


def place(mesh, spec, *arrays):
    return [jax.device_put(x, NamedSharding(mesh, spec if np.ndim(x) else P())) for x in arrays]


@pytest.mark.usefixtures("device")
@each_example
def test_nested_vmap_makes_the_calls_of_one_batch(example):
    x, *others = arguments = operands(4, 6)
    mapped = jax.vmap(jax.vmap(example.both_ways, ROWS), (2, *ROWS[1:]))
    compiled = compile_for(mapped, np.moveaxis(x, 0, 2), *others)
    assert example.name in native_calls(compiled)
    assert native_calls(compiled) == native_calls(plain(example).lower(*arguments).compile())
    check(example, compiled(np.moveaxis(x, 0, 2), *others), *arguments)


@pytest.mark.usefixtures("device")
@each_example
def test_vmap_with_one_operand_mapped(example):
    """Each mapped call has a batch of its own, whose rows share the integers."""
    x, *integers, _ = operands(3, 2)
    all_rows = x, *(each[:, 0] for each in integers), np.float32([5, 6, 7])
    subsets = [tuple(0 if i == j else None for j in range(5)) for i in range(5)]

    def pick(axes, index):
        return [each[index if axis == 0 else 0] for each, axis in zip(all_rows, axes, strict=True)]

    def program(inputs):
        return [
            jax.vmap(example.both_ways, axes)(*each)
            for axes, each in zip(subsets, inputs, strict=True)
        ]

    results = jax.jit(program)([pick(axes, slice(None)) for axes in subsets])
    for axes, (ys, gradients) in zip(subsets, results, strict=True):
        for i in range(3):
            check(example, (ys[i], gradients[i]), *pick(axes, i))


@pytest.mark.usefixtures("device")
@each_example
def test_gradient_through_scan_cond_and_checkpoint(example):
    x, *integers, fill = arguments = operands(4, 6)

    def loss(x):
        def step(_, row):
            term = jax.checkpoint(lambda *row: example(*row, fill))
            return None, lax.cond(fill > 0, term, lambda *row: -term(*row), *row)

        y = lax.scan(step, None, (x, *integers))[1]
        return (y**2).sum(), y

    check(example, jax.jit(jax.grad(loss, has_aux=True))(x)[::-1], *arguments)


@pytest.mark.usefixtures("on_cpu")
@modes
@each_example
def test_sharded_batch_needs_no_communication(example, mode, implementation):
    mesh, arguments = make_mesh(mode), operands(4, 6)
    placed = place(mesh, P("a", "b"), *arguments)
    with jax.set_mesh(mesh):
        compiled = compile_for(
            functools.partial(example.both_ways, implementation=implementation), *placed
        )
    assert collectives(compiled) == []
    assert (example.name in native_calls(compiled)) == (implementation == "native")
    assert all(shape[:2] == (2, 3) for shape in shapes_of_native_results(compiled))
    check(example, compiled(*placed), *arguments)


@pytest.mark.usefixtures("on_cpu")
@modes
@each_example
def test_sharded_rows_may_share_replicated_integers(example, mode):
    mesh, (x, *others) = make_mesh(mode), operands(4, 6)
    others = [each[0, 0] if each.ndim else each for each in others]
    placed = place(mesh, P("a", "b"), x) + place(mesh, P(), *others)
    compiled = compile_for(example.both_ways, *placed)
    assert collectives(compiled) == []
    check(example, compiled(*placed), x, *others)


@pytest.mark.usefixtures("on_cpu")
@each_example
def test_vmap_in_shard_map_needs_no_communication(example):
    mesh, arguments = make_mesh(AxisType.Explicit), operands(4, 6)
    placed = place(mesh, P("a", "b"), *arguments)
    function = jax.shard_map(jax.vmap(example.both_ways, ROWS), mesh=mesh, out_specs=P("a", "b"))
    compiled = compile_for(function, *placed)
    assert collectives(compiled) == []
    check(example, compiled(*placed), *arguments)


@pytest.mark.usefixtures("on_cpu")
@modes
@each_example
def test_sharded_features_give_the_right_answer(example, mode):
    mesh, (x, *others) = make_mesh(mode), operands(4, 6)
    placed = place(mesh, P("a", None, None, "b"), x) + place(mesh, P("a"), *others)
    results = jax.jit(functools.partial(example.both_ways, implementation=None))(*placed)
    check(example, results, x, *others)


@pytest.mark.usefixtures("on_cpu")
@modes
@each_example
def test_sharded_axis_gives_the_right_answer_or_says_to_reshard(example, mode):
    mesh, arguments = make_mesh(mode), operands(4, 6)
    placed = place(mesh, P("a", None, "b"), *arguments)
    if mode == AxisType.Auto:
        check(example, jax.jit(example.both_ways)(*placed), *arguments)
        return
    with pytest.raises(ValueError, match=f"^{example.name}: axis 2 .* jax.sharding.reshard"):
        jax.jit(example)(*placed)


@pytest.mark.usefixtures("on_cpu")
@each_example
def test_reduced_operand_is_refused(example):
    mesh, (x, counts, *others) = make_mesh(AxisType.Explicit), operands(4)
    (counts,) = place(mesh, P("a", None, reduced={"b"}), counts)
    with pytest.raises(ValueError, match=f"^{example.name}: .*reduced over .*reshard"):
        jax.jit(example)(x, counts, *others)


@pytest.mark.usefixtures("device")
@pytest.mark.filterwarnings("ignore:jax_baracuda was built without CUDA")
@each_example
def test_export_with_symbolic_shapes_and_its_gradient(example):
    """Exporting for TPU too traces the XLA form with symbolic shapes."""
    arguments = operands(4, 6)
    shapes = ("a, b, n, f", "a, b, r", "a, b, r", "a, b, m", "")
    exported = jax.export.export(
        jax.jit(functools.partial(example, implementation=None)),
        platforms=("cpu", "cuda", "tpu"),
        disabled_checks=jb.export_checks(),
    )(*jax.export.symbolic_args_specs(arguments, shapes))
    exported = jax.export.deserialize(exported.serialize(vjp_order=1))

    def program(x, *others):
        y, pull_back = jax.vjp(lambda x: exported.call(x, *others), x)
        return y, pull_back(2 * y)[0]

    compiled = compile_for(program, *arguments)
    assert example.name in native_calls(compiled)
    check(example, compiled(*arguments), *arguments)


@pytest.mark.usefixtures("device")
@each_example
def test_switches_and_checkify_raise_no_false_alarm(example):
    arguments = operands(4, 6)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        error, results = jax.jit(checkify.checkify(example.both_ways, checkify.all_checks))(
            *arguments
        )
    assert error.get() is None
    check(example, results, *arguments)

    # Without `jit`, the integers are concrete, and have to be in range.
    arguments = arguments[0], np.int32([2, 0, 3]), np.int32([1, 4, 4]), *arguments[3:]
    with (
        jax.debug_nans(True),
        jax.debug_infs(True),
        jax.enable_checks(True),
        jax.check_tracer_leaks(True),
        jax.disable_jit(True),
    ):
        results = example.both_ways(*arguments)
    check(example, results, *arguments)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("example", SEGMENT_EXAMPLES[:-1], ids=lambda each: each.label)
def test_nan_raises_as_in_jax_numpy(example):
    x, *others = operands(4, 6)
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="nan"):
        jax.jit(example)(x * np.nan, np.int32([2, 0, 3]), np.int32([1, 4, 4]), *others[2:])


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("built_for", jb.native_platforms())
def test_explain_says_what_is_added_and_where_the_bits_are_the_same(built_for):
    def program(x, counts):
        cuts = {"counts": counts}
        return (
            jb.segment_reduce(x, "mean", **cuts),
            jb.segment_reduce(x, "argmax", **cuts),
            jb.segment_reduce(x > 0, "sum", **cuts),
            jb.segment_scan(x, "max", **cuts),
            jax.jvp(lambda x: jb.segment_softmax(x, **cuts), (x,), (x,)),
            jb.segment_index(counts, size=9),
        )

    types = jax.ShapeDtypeStruct((100, 3), np.float16), jax.ShapeDtypeStruct((7,), np.int32)
    plans = jb.explain(program, *types, platform=built_for)
    assert all(plan.deterministic and not plan.fuses for plan in plans)
    assert [(plan.op, plan.shape, plan.accumulator, plan.bit_exact) for plan in plans] == [
        ("segment_reduce", (1, 7, 3), np.float32, False),
        ("segment_reduce", (1, 7, 3), None, True),
        ("segment_reduce", (1, 7, 3), np.int32, True),
        ("segment_scan", (1, 100, 3), None, True),
        ("segment_softmax", (1, 100, 3), np.float32, False),
        ("segment_softmax_grad", (1, 100, 3), np.float32, False),
        ("segment_index", (1, 9), None, True),
    ]
