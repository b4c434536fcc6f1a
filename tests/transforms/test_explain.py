import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from operations import EXAMPLES, each_of
from samples import WHOLE_BYTES

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("on_cpu")


def array(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


@each_of(EXAMPLES)
@pytest.mark.parametrize("built", jb.native_platforms())
def test_each_call_and_gradient_has_a_plan_without_the_device(example, built):
    operands = example.operands(3)
    (plan,) = jb.explain(example, *operands, platform=built)
    assert (plan.op, plan.platform) == (example.forward, built)
    assert plan.index_bits == (32 if example.forward in ("flip", "repeat") else 64)
    assert (plan.accumulator, plan.bit_exact, plan.deterministic) == (None, True, True)
    plans = jb.explain(example.pull_back, example.cotangent(*operands), *operands, platform=built)
    assert [plan.op for plan in plans] == example.pull_back_calls


def test_plan_says_whether_the_call_may_fuse():
    def program(x):
        return [
            jb.flip(x),
            jax.vjp(lambda x: jb.repeat_interleave(x, 2), x[:4])[1](x[:8]),
            jb.cast(x, np.int8),
            jb.flip(x, inplace=True),
            jb.tile(x, 2, implementation="native"),
            jb.unique_consecutive(x),
        ]

    assert [plan.fuses for plan in jb.explain(program, array(9))] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("built", jb.native_platforms())
def test_flip_in_place_has_its_own_kernel(built):
    def program(x):
        return jb.flip(x, inplace=True), jb.flip(x)

    plans = jb.explain(program, array(9), platform=built)
    assert [plan.kernel == "exchange_tiles" for plan in plans] == [True, False]


def test_default_platform_is_that_of_the_default_device(platform, device):
    with jax.default_device(device):
        assert jb.explain(jb.flip, array(9))[0].platform == platform
    with jax.default_device("gpu" if platform == "cuda" else platform):
        assert jb.explain(jb.flip, array(9))[0].platform == platform


def test_every_dtype_with_a_kernel_has_a_plan():
    with jax.enable_x64(True):
        arrays = [array(5, dtype=dtype) for dtype in WHOLE_BYTES]
        plans = jb.explain(lambda arrays: list(map(jb.flip, arrays)), arrays)
    assert [plan.shape for plan in plans] == [(5,)] * len(WHOLE_BYTES)


def test_like_axes_are_merged_and_unit_axes_dropped():
    (plan,) = jb.explain(lambda x: jb.flip(x, (2, 4)), array(2, 3, 4, 1, 5, 6))
    assert plan.shape == (6, 20, 6)


def test_huge_array_is_planned_with_wide_indices_and_never_allocated():
    (plan,) = jb.explain(jb.flip, array(2**20, 2**20))
    assert (plan.shape, plan.index_bits) == ((2**40,), 64)


@pytest.mark.parametrize(
    ("dtype", "accumulator"),
    [(jnp.bfloat16, np.float32), (np.float64, np.float64), (np.int8, np.int8)],
)
def test_sums_name_their_accumulator_and_workspace(dtype, accumulator):
    with jax.enable_x64(True):
        transposed = jax.linear_transpose(lambda x: jb.tile(x, 10**6), array(4, dtype=dtype))
        (plan,) = jb.explain(transposed, array(4 * 10**6, dtype=dtype))
    assert (plan.op, plan.accumulator) == ("repeat_grad", np.dtype(accumulator))
    assert (plan.bit_exact, plan.deterministic) == (dtype == np.int8, True)
    assert 0 < plan.workspace_bytes <= 0.02 * 4 * 10**6 * np.dtype(dtype).itemsize


def test_calls_are_found_in_order_inside_control_flow_and_unused_ones_left_out():
    def program(x):
        jb.unique(x)
        x = jax.lax.fori_loop(0, 5, lambda _, x: jb.flip(x), x)
        x = jax.lax.cond(x[0] > 0, lambda: jb.tile(x, 2), lambda: jnp.zeros(18))
        x = jb.flip(x, implementation="xla")
        return jax.jit(jb.cast, static_argnums=1)(x, np.int8)

    assert [plan.op for plan in jb.explain(program, array(9))] == ["flip", "repeat", "cast"]


def test_shapes_are_global_but_a_shards_inside_shard_map():
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("x",))
    x = jax.ShapeDtypeStruct((8, 5), np.float32, sharding=jax.NamedSharding(mesh, jax.P("x")))

    def flip(x):
        return jb.flip(x, 1)

    mapped = jax.shard_map(flip, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    assert [jb.explain(function, x)[0].shape for function in (flip, mapped)] == [(8, 5), (2, 5)]


def test_plan_is_an_immutable_record_on_one_line():
    (plan,) = jb.explain(jb.flip, array(9))
    fields = (
        "op platform kernel shape index_bits vector_bytes workspace_bytes accumulator bit_exact "
        "deterministic fuses"
    )
    assert isinstance(plan, jb.Plan)
    assert [field.name for field in dataclasses.fields(plan)] == fields.split()
    assert str(plan).startswith("Plan(op=flip, platform=cpu, kernel=")
    assert "\n" not in str(plan)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.op = "cast"


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match=r"^explain: `fn` must be a function.* 3"):
        jb.explain(3)
    with pytest.raises(ValueError, match=r"^explain: `platform` must be one of \('cpu'.*'tpu'"):
        jb.explain(jb.flip, array(9), platform="tpu")
    with pytest.raises(ValueError, match=r"^explain: `args` have symbolic shapes"):
        jb.explain(jb.flip, array(*jax.export.symbolic_shape("n")))
