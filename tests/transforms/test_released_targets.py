"""Each released target, called as the stored programs call it, but without `jax.export`.

JAX reads an export for only six months. These names, operands, attributes and workspace sizes are
written out, and must never be changed to suit the code.
"""

import jax
import numpy as np
import pytest
import reference
from programs import assert_trees_same, run
from stored_programs import KEYS, PROGRAMS, WHERE

import jax_baracuda as jb

NINE = np.float32(9)
PLAIN, PLACED = ({"features": np.int64(0), "starts": starts} for starts in (False, True))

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
    "jax_baracuda_segment_reduce_v1": (
        lambda x, counts, starts, order: [x, counts, starts, order, counts, NINE],
        PLACED | {"op": np.int64(4), "order": True, "lengths": True},
        7700,
    ),
    "jax_baracuda_segment_softmax_v1": (lambda *operands: operands, PLACED, 15396),
    "jax_baracuda_segment_softmax_grad_v1": (lambda *operands: operands, PLAIN, 23092),
    "jax_baracuda_segment_scan_v1": (
        lambda *operands: operands,
        PLACED | {"op": np.int64(3), "reverse": True},
        15396,
    ),
    "jax_baracuda_segment_scan_grad_v1": (
        lambda *operands: operands,
        PLAIN | {"reverse": False},
        23092,
    ),
    "jax_baracuda_segment_index_v1": (lambda counts: [counts], {}, 100000),
    "jax_baracuda_compress_v1": (
        lambda x, where: [x, where, np.float16(9)],
        {"features": np.int64(1)},
        2720,
    ),
    "jax_baracuda_compress_grad_v1": (lambda *operands: operands, {"features": np.int64(0)}, 1952),
    "jax_baracuda_true_indices_v1": (lambda mask: [mask], {}, 1952),
    "jax_baracuda_group_by_v1": (lambda keys: [keys], {"inverse": True}, 1600048),
    "jax_baracuda_segment_sum_v1": (lambda *operands: operands, {"features": np.int64(1)}, 26400),
    "jax_baracuda_unique_parts_v1": (
        lambda x, where: [x, np.float16(9), where],
        {"equal_nan": False, "index": True, "inverse": True},
        2000060,
    ),
    "jax_baracuda_unique_consecutive_parts_v1": (
        lambda x, where: [x, np.float16(9), where],
        {"equal_nan": True, "index": True, "inverse": True},
        1552,
    ),
}


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("target", PROGRAMS)
def test_released_call_gives_the_same_results(target):
    (_, arguments, results), (operands, attributes, workspace) = PROGRAMS[target], CALLS[target]
    check_call(target, operands(*arguments), attributes, workspace, results())


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(("places", "workspace"), [(False, 1100033), (True, 1900057)])
def test_released_call_of_unique_on_long_rows(places, workspace):
    """The target's stored program is from when it took only short rows."""
    expected = reference.unique(KEYS, 99, WHERE, 9)[: 5 if places else 3]
    attributes = {"equal_nan": True, "index": places, "inverse": places}
    check_call("jax_baracuda_unique_v1", [KEYS, NINE, WHERE], attributes, workspace, expected)


def check_call(target, operands, attributes, workspace, results):
    expected = jax.tree.leaves(results)
    types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in expected]
    types += [jax.ShapeDtypeStruct((2, workspace), np.uint8)] if workspace else []

    def call(*operands):
        return jax.ffi.ffi_call(target, types)(*operands, **attributes)[: len(expected)]

    name = target.removeprefix("jax_baracuda_").rpartition("_v")[0]
    assert_trees_same(run(call, *operands, calls=[name]), expected)


def test_reductions_keep_their_numbers():
    stored = ("sum", "prod", "min", "max", "mean", "argmin", "argmax", "logsumexp")
    assert jb._ops.reductions.OPS[: len(stored)] == stored
