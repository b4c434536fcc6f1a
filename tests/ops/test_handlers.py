"""Handlers that are called wrongly, through a raw `ffi_call`, return an error."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("device")


def array(dtype, *shape):
    return jax.ShapeDtypeStruct(shape, dtype)


def axes(*values):
    return {"axes": np.array(values, np.int64)}


X, FILL, COUNTS, SPACE = array("f4", 2, 6), array("f4"), array("i4", 2, 6), array("u1", 2, 64)
LONG = 200_000
FLAGS = {"equal_nan": False, "index": False, "inverse": False}
RUNS = [X, COUNTS, array("i4", 2), SPACE]
PAIRS, MASK = array("f4", 2, 6, 2), array("?", 2, 6)
FEATURES = {"features": np.int64(0)}
CUT = FEATURES | {"starts": False}
REDUCE = CUT | {"op": np.int64(0), "order": False, "lengths": False}
DIRECTED = CUT | {"reverse": False}

# The operands, results and attributes of a call that is right.
RIGHT = {
    "flip": ([X], [X], axes(-1)),
    "repeat": ([X], [array("f4", 4, 6)], {}),
    "repeat_grad": ([X], [array("f4", 2, 3), SPACE], {}),
    "cast": ([X], [COUNTS], {"saturate": False}),
    "unique_consecutive": ([X, FILL], RUNS, FLAGS),
    "unique": ([X, FILL], RUNS, FLAGS),
    "repeat_interleave": ([X, COUNTS, FILL], [X, SPACE], FEATURES),
    "repeat_interleave_grad": ([X, COUNTS], [X, SPACE], FEATURES),
    "segment_reduce": ([X, COUNTS, FILL], [X, SPACE], REDUCE),
    "segment_softmax": ([X, COUNTS], [X, SPACE], CUT),
    "segment_softmax_grad": ([X, X, COUNTS], [X, SPACE], CUT),
    "segment_scan": ([X, COUNTS], [X, SPACE], DIRECTED | {"op": np.int64(0)}),
    "segment_scan_grad": ([X, X, COUNTS], [X, SPACE], DIRECTED),
    "segment_index": ([COUNTS], [COUNTS, COUNTS, SPACE], {}),
    "compress": ([X, MASK, FILL], [X, *RUNS[2:]], FEATURES),
    "compress_grad": ([X, MASK], [X, SPACE], FEATURES),
    "true_indices": ([MASK], RUNS[1:], {}),
    "group_by": ([COUNTS], [COUNTS, array("i4", 2, 3), SPACE], {"inverse": False}),
    "segment_sum": ([X, COUNTS], [array("f4", 2, 3), SPACE], FEATURES),
    "unique_parts": ([PAIRS, FILL], [PAIRS, *RUNS[1:]], FLAGS),
    "unique_consecutive_parts": ([PAIRS, FILL], [PAIRS, *RUNS[1:]], FLAGS),
}
# What to change in it.
WRONG_PARTS = {
    "one axis": {"operands": [array("f4", 6), FILL]},
    "one part": {
        "operands": [array("f4", 2, 6, 1), FILL],
        "results": [array("f4", 2, 6, 1), *RUNS[1:]],
    },
    "wide keys": {
        "operands": [array("f4", 2, 6, 5), FILL],
        "results": [array("f4", 2, 6, 5), *RUNS[1:]],
    },
    "other parts": {"results": [array("f4", 2, 6, 3), *RUNS[1:]]},
    "mask of parts": {"operands": [PAIRS, FILL, array("?", 2, 6, 2)]},
    "small workspace": {
        "operands": [array("f4", 2, LONG, 2), FILL],
        "results": [PAIRS, *RUNS[1:3], array("u1", 8)],
    },
}
WRONG = {
    "flip": {
        "no operand": {"operands": []},
        "other shape": {"results": [array("f4", 2, 7)]},
        "other dtype": {"results": [array("f2", 2, 6)]},
        "packed dtype": {"operands": [array(jnp.int4, 8)], "results": [array(jnp.int4, 8)]},
        "axis out of range": {"attributes": axes(-3)},
        "axis twice": {"attributes": axes(-1, -1)},
        "no attribute": {"attributes": {}},
        "text attribute": {"attributes": {"axes": "all"}},
    },
    "repeat": {
        "no multiple": {"results": [array("f4", 2, 7)]},
        "other rank": {"results": [array("f4", 12)]},
        "empty operand": {"operands": [array("f4", 0, 6)]},
    },
    "repeat_grad": {
        "no divisor": {"results": [array("f4", 2, 4), SPACE]},
        "no workspace": {"results": [array("f4", 2, 3)]},
        "booleans": {"operands": [array("?", 6)], "results": [array("?", 3), SPACE]},
    },
    "cast": {
        "other shape": {"results": [array("i4", 2, 7)]},
        "complex": {"results": [array("c8", 2, 6)]},
    },
    "unique_consecutive": {
        "scalar": {"operands": [FILL, FILL]},
        "short mask": {"operands": [X, FILL, array("?", 6)]},
        "narrow fill": {"operands": [X, array("i1")]},
        "short counts": {"results": [X, array("i4", 2, 5), *RUNS[2:]]},
        "missing index": {"attributes": FLAGS | {"index": True}},
        "small workspace": {
            "operands": [array("f4", 2, LONG), FILL],
            "results": [*RUNS[:3], array("u1", 8)],
        },
    },
    "unique": {
        "short mask": {"operands": [X, FILL, array("?", 6)]},
        "short inverse": {
            "results": [*RUNS[:3], array("i4", 2, 5), SPACE],
            "attributes": FLAGS | {"inverse": True},
        },
        "empty rows": {"operands": [array("f4", 2, 0), FILL]},
        "small workspace": {"operands": [array("f4", 2, 4097), FILL]},
    },
    "repeat_interleave": {
        "float counts": {"operands": [X, X, FILL]},
        "short counts": {"operands": [X, array("i4", 2, 5), FILL]},
        "other batch": {"results": [array("f4", 3, 6), SPACE]},
        "too many features": {"attributes": {"features": np.int64(2)}},
        "negative features": {"attributes": {"features": np.int64(-1)}},
        "small workspace": {
            "operands": [array("f4", 2, LONG), array("i4", 2, LONG), FILL],
            "results": [X, array("u1", 4)],
        },
    },
    "repeat_interleave_grad": {
        "short counts": {"operands": [X, array("i4", 2, 5)]},
        "other dtype": {"results": [array("f2", 2, 6), SPACE]},
    },
    "segment_reduce": {
        "no such op": {"attributes": REDUCE | {"op": np.int64(8)}},
        "places as floats": {"attributes": REDUCE | {"op": np.int64(6)}},
        "missing starts": {"attributes": REDUCE | {"starts": True}},
        "shared starts": {
            "operands": [X, COUNTS, array("i4", 6), FILL],
            "attributes": REDUCE | {"starts": True},
        },
        "narrow order": {
            "operands": [X, COUNTS, array("i2", 6), FILL],
            "attributes": REDUCE | {"order": True},
        },
        "scalar order": {
            "operands": [X, COUNTS, array("i4"), FILL],
            "attributes": REDUCE | {"order": True},
        },
        "short lengths": {
            "operands": [X, COUNTS, array("i4", 2, 5), FILL],
            "attributes": REDUCE | {"lengths": True},
        },
        "scalar counts": {"operands": [X, array("i4"), FILL]},
        "scalar result": {"results": [FILL, SPACE]},
        "narrow fill": {"operands": [X, COUNTS, array("f2")]},
        "complex maximum": {
            "operands": [array("c8", 2, 6), COUNTS, array("c8")],
            "results": [array("c8", 2, 6), SPACE],
            "attributes": REDUCE | {"op": np.int64(3)},
        },
    },
    "segment_softmax": {
        "integers": {"operands": [COUNTS, COUNTS], "results": [COUNTS, SPACE]},
        "other shape": {"results": [array("f4", 2, 5), SPACE]},
        "other batch": {"operands": [X, array("i4", 3, 6)]},
    },
    "segment_softmax_grad": {"short x": {"operands": [X, array("f4", 2, 5), COUNTS]}},
    "segment_scan": {
        "mean": {"attributes": DIRECTED | {"op": np.int64(4)}},
        "sum of booleans": {
            "operands": [array("?", 2, 6), COUNTS],
            "results": [array("?", 2, 6), SPACE],
        },
    },
    "segment_scan_grad": {
        "narrow floats": {
            "operands": [array("f2", 2, 6)] * 2 + [COUNTS],
            "results": [array("f2", 2, 6), SPACE],
        }
    },
    "segment_index": {
        "short positions": {"results": [COUNTS, array("i4", 2, 5), SPACE]},
        "float ids": {"results": [X, COUNTS, SPACE]},
    },
    "compress": {
        "integer mask": {"operands": [X, COUNTS, FILL]},
        "short mask": {"operands": [X, array("?", 5), FILL]},
        "narrow fill": {"operands": [X, MASK, array("f2")]},
        "other batch": {"results": [array("f4", 3, 6), *RUNS[2:]]},
        "scalar count": {"results": [X, array("i4"), SPACE]},
        "too many features": {"attributes": {"features": np.int64(2)}},
        "negative features": {"attributes": {"features": np.int64(-1)}},
        "small workspace": {
            "operands": [array("f4", 2, LONG), array("?", LONG), FILL],
            "results": [X, RUNS[2], array("u1", 8)],
        },
    },
    "compress_grad": {
        "short mask": {"operands": [X, array("?", 2, 5)]},
        "other dtype": {"results": [array("f2", 2, 6), SPACE]},
        "other rank": {"results": [PAIRS, SPACE]},
    },
    "true_indices": {
        "integer mask": {"operands": [COUNTS]},
        "scalar": {"operands": [array("?")]},
        "narrow index": {"results": [array("i2", 2, 6), *RUNS[2:]]},
    },
    "group_by": {
        "floats": {"operands": [X]},
        "scalar": {"operands": [array("i4")]},
        "short order": {"results": [array("i4", 2, 5), COUNTS, SPACE]},
        "other batch": {"results": [COUNTS, array("i4", 3, 6), SPACE]},
        "missing inverse": {"attributes": {"inverse": True}},
        "small workspace": {
            "operands": [array("i4", 2, LONG)],
            "results": [array("i4", 2, LONG), COUNTS, SPACE],
        },
    },
    "segment_sum": {
        "narrow data": {"operands": [array("f2", 2, 6), COUNTS]},
        "narrow ids": {"operands": [X, array("i2", 2, 6)]},
        "short ids": {"operands": [X, array("i4", 2, 5)]},
        "empty rows": {"operands": [array("f4", 2, 0), array("i4", 2, 0)]},
        "small workspace": {"results": [array("f4", 2, 3), array("u1", 2, 4)]},
    },
    "unique_parts": WRONG_PARTS,
    "unique_consecutive_parts": WRONG_PARTS,
}


def call(target, **changes):
    names = "operands", "results", "attributes"
    operands, results, attributes = (
        dict(zip(names, RIGHT[target], strict=True)) | changes
    ).values()
    function = jax.ffi.ffi_call(f"jax_baracuda_{target}_v1", results)
    arrays = [np.ones(each.shape, each.dtype) for each in operands]
    return jax.block_until_ready(jax.jit(lambda: function(*arrays, **attributes))())


@pytest.mark.parametrize("target", RIGHT)
def test_wrong_calls_are_refused_and_the_right_one_still_works(target):
    for fault, changes in WRONG[target].items():
        try:
            call(target, **changes)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            message = str(error)
        else:
            pytest.fail(f"the handler accepted a call with the fault: {fault}")
        assert f"jax_baracuda_{target}_v1: " in message, fault
    first = np.asarray(call(target)[0])  # The operands hold ones.
    zeros = "segment_softmax_grad", "segment_index", "true_indices", "group_by", "segment_sum"
    assert first.flat[0] == ({"repeat_grad": 2} | dict.fromkeys(zeros, 0)).get(target, 1)
