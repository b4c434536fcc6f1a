"""Each released target, called as the stored programs call it, but without `jax.export`.

JAX reads an export for only six months. These names, operands, attributes and workspace sizes are
written out, and must never be changed to suit the code.
"""

import jax
import numpy as np
import pytest
from programs import assert_trees_same, run
from stored_programs import PROGRAMS

NINE = np.float32(9)

# For each target: its operands given the stored program's arguments, its attributes, and the bytes
# of workspace for each of the two rows.
CALLS = {
    "jax_baracuda_flip_v1": (lambda x: [x], {"axes": np.int64([-1])}, None),
    "jax_baracuda_repeat_v1": (lambda x: [x], {}, None),
    "jax_baracuda_repeat_grad_v1": (lambda x: [x], {}, 8000),
    "jax_baracuda_cast_v1": (lambda x: [x], {"saturate": True}, None),
    "jax_baracuda_unique_consecutive_v1": (
        lambda x, where: [x, NINE, where],
        {"equal_nan": True, "index": True, "inverse": True},
        1560,
    ),
    "jax_baracuda_unique_v1": (
        lambda x: [x, NINE],
        {"equal_nan": True, "index": False, "inverse": False},
        64,
    ),
    "jax_baracuda_repeat_interleave_v1": (
        lambda x, counts: [x, counts, NINE],
        {"features": np.int64(0)},
        24992,
    ),
    "jax_baracuda_repeat_interleave_grad_v1": (
        lambda x, counts: [x, counts],
        {"features": np.int64(0)},
        32672,
    ),
}


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("target", PROGRAMS)
def test_released_call_gives_the_same_results(target):
    (_, arguments, results), (operands, attributes, workspace) = PROGRAMS[target], CALLS[target]
    expected = jax.tree.leaves(results())
    types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in expected]
    types += [jax.ShapeDtypeStruct((2, workspace), np.uint8)] if workspace else []

    def call(*arguments):
        return jax.ffi.ffi_call(target, types)(*operands(*arguments), **attributes)[: len(expected)]

    name = target.removeprefix("jax_baracuda_").rpartition("_v")[0]
    assert_trees_same(run(call, *arguments, calls=[name]), expected)
