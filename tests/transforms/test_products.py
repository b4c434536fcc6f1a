"""A narrowing cast beside a matrix product rounds, and on a GPU joins it where `astype` does."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from samples import assert_same

import jax_baracuda as jb
from jax_baracuda._primitive.fusion import hlo
from jax_baracuda._primitive.fusion.products import open_products_to_casts

pytestmark = pytest.mark.codegen

LENGTH = 512
# 2051 lies between two values of float16, and of bfloat16.
WIDE, ONE_HOT = np.full((LENGTH, LENGTH), 2051, np.float32), np.eye(16, LENGTH, dtype=np.float32)


def dot(a, b):
    return jnp.dot(a, b, preferred_element_type=np.float32, precision="highest")


def widened_ones(x, w):
    return (x @ (w > 0).astype(x.dtype)).astype(np.float32)


# Each takes a narrowing, a narrow ONE_HOT and WIDE. The flag says whether the cast joins a product.
PROGRAMS = {
    "argument": (lambda narrow, x, w: x @ narrow(w), True),
    "transposed argument": (lambda narrow, x, w: x @ narrow(w).T, True),
    "one row": (lambda narrow, x, w: dot(narrow(w), x[0]), True),
    "result": (lambda narrow, x, w: narrow(dot(x, x.T) + 2050).astype(np.float32)[0, :1], True),
    "argument with two readers": (lambda narrow, x, w: x @ narrow(w) * (w[0, 0] > 0), False),
    "intermediate": (lambda narrow, x, w: x @ narrow(abs(w)), False),
    "widened result": (lambda narrow, x, w: abs(narrow(widened_ones(x, w) + 2050)), False),
    "small widened result": (
        lambda narrow, x, w: abs(narrow(widened_ones(x, w[:, :16]) + 2050)),
        True,
    ),
    "no product": (lambda narrow, x, w: narrow(w).astype(np.float32).max(0), False),
}
each_program = pytest.mark.parametrize(("program", "joins"), PROGRAMS.values(), ids=PROGRAMS)
each_dtype = pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])


def launches(compiled):
    return len(re.findall(r" (fusion|custom-call)\(", compiled.as_text().partition("\nENTRY")[2]))


@each_program
@each_dtype
def test_cast_rounds_and_adds_no_launch_on_a_gpu(platform, program, joins, dtype):
    def compiled(cast):
        function = jax.jit(lambda x, w: program(lambda y: cast(y, dtype), x, w))
        return function.lower(*arrays).compile()

    arrays = jax.device_put((ONE_HOT.astype(dtype), WIDE), jax.devices(platform)[0])
    ours = compiled(jb.cast)
    result = np.asarray(ours(*arrays), np.float32)
    assert_same(result, np.full(result.shape, np.float32(2051).astype(dtype), np.float32))
    # The guard of float16 stays, and XLA may then split a small reduction from it.
    if platform == "cuda" and (joins or dtype == jnp.bfloat16):
        assert launches(ours) == launches(compiled(jnp.astype))


@each_program
@pytest.mark.parametrize("mark", ["ours 1", "theirs"])
def test_pass_opens_only_our_guards_beside_a_product(program, joins, mark):
    def narrow(x):
        with set_xla_metadata(jax_baracuda=mark):
            return lax.reduce_precision(x.astype(jnp.bfloat16), 8, 7)

    lowered = jax.jit(lambda x, w: program(narrow, x, w)).lower(ONE_HOT.astype(jnp.bfloat16), WIDE)
    given = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    changed = open_products_to_casts(given, "ours")
    assert (changed is not None) == (joins and mark != "theirs")
    module = hlo.Module.FromString(changed or given)
    opcodes = {each.opcode for inside in module.computations for each in inside.instructions}
    assert ("negate" in opcodes, "reduce-precision" in opcodes) == (bool(changed), not changed)
