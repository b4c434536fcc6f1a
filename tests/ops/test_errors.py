"""Bad arguments raise while tracing, naming the function, the argument, its value and a remedy."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_baracuda as jb
from jax_baracuda._ops.flip import Flip

X = np.zeros((2, 3), np.float32)
INTS = np.zeros((2, 3), np.int8)


class Traced:
    """Stands for a traced argument."""

    def __init__(self, shape, dtype):
        self.type = jax.ShapeDtypeStruct(shape, dtype)


KEYS = Traced((2, 3), jax.eval_shape(jax.random.key, 0).dtype)
VALID = {
    jb.flip: {},
    jb.repeat: {"repeats": (2,)},
    jb.tile: {"reps": 2},
    jb.cast: {"dtype": np.float16},
    jb.unique_consecutive: {},
    jb.unique: {},
    jb.repeat_interleave: {"counts": [1, 0, 2], "axis": 1},
    jb.segment_reduce: {"op": "max", "counts": [1, 0, 2], "axis": 1},
    jb.segment_scan: {"counts": [1, 0, 2], "axis": 1},
    jb.segment_softmax: {"counts": [1, 0, 2], "axis": 1},
    jb.compress: {"where": X == 0, "axis": 1},
}
# All the arguments of the functions that have no `x`. The first is their array.
WITHOUT_X = {
    jb.segment_index: {"counts": [1, 0, 2]},
    jb.true_indices: {"mask": X == 0},
    jb.group_by: {"keys": INTS, "num_groups": 2},
    jb.segment_sum: {"data": X, "segment_ids": np.int32([1, 0])},
}
COMPRESS, INDICES, GROUP, SUM = [jb.compress], [jb.true_indices], [jb.group_by], [jb.segment_sum]
REDUCE, SOFTMAX, INDEX = [jb.segment_reduce], [jb.segment_softmax], [jb.segment_index]
FOLDS = [*REDUCE, jb.segment_scan]
SEGMENTS = [*FOLDS, *SOFTMAX]
ENCODERS = [jb.unique_consecutive, jb.unique]
RUN_LENGTH = [*ENCODERS, jb.repeat_interleave, *COMPRESS]
MASKED = [*ENCODERS, *COMPRESS]
DECODER = [jb.repeat_interleave]

# The functions, the error, the arguments that replace valid ones, and what the message holds.
ERRORS = [
    (VALID, TypeError, {"x": [1, 2]}, "`x` … [1, 2] … jnp.asarray"),
    (VALID, TypeError, {"x": None}, "`x` … None … jnp.asarray"),
    (VALID, TypeError, {"x": np.array(["a"])}, "`x` … <U1 … astype"),
    (VALID, TypeError, {"x": np.zeros(3, "m8[s]")}, "`x` … timedelta64 … astype"),
    (VALID, ValueError, {"x": np.array([2**31])}, "`x` … 2147483648 … jax_enable_x64"),
    (VALID, ValueError, {"x": np.array([2**32], "u8")}, "`x` … 4294967296 … jax_enable_x64"),
    (VALID, ValueError, {"x": -(2**31) - 1}, "`x` … -2147483649 … jax_enable_x64"),
    (VALID, ValueError, {"implementation": "gpu"}, "`implementation` … \"native\" … 'gpu'"),
    (
        [each for each in VALID if each not in SOFTMAX],
        TypeError,
        {"x": X.astype(jnp.int4), "implementation": "native"},
        "`implementation` … int4 … implementation=None",
    ),
    (
        [jb.cast, *ENCODERS, *SEGMENTS],
        TypeError,
        {"x": X.astype(jnp.float8_e3m4), "implementation": "native"},
        "`implementation` … float8_e3m4 … implementation=None",
    ),
    (
        DECODER,
        TypeError,
        {"x": X.astype(jnp.int4), "counts": 2, "implementation": "native"},
        "`implementation` … int4 … implementation=None",
    ),
    ([jb.cast, *ENCODERS, *SEGMENTS], TypeError, {"x": KEYS}, "`x` … PRNG keys … key_data"),
    ([jb.flip, *DECODER], ValueError, {"axis": 2}, "`axis` 2 … from -2 to 1"),
    ([jb.flip, *DECODER], ValueError, {"axis": -3}, "`axis` -3 … from -2 to 1"),
    ([jb.flip, *DECODER], ValueError, {"x": 7, "axis": 0}, "`axis` 0 … axis=None"),
    ([jb.flip, *DECODER], TypeError, {"axis": 1.0}, "`axis` … integer … 1.0"),
    ([jb.flip, *DECODER], TypeError, {"axis": True}, "`axis` … integer … True"),
    ([jb.flip, *DECODER], TypeError, {"axis": Traced((), "i4")}, "`axis` … traced … static_arg"),
    ([jb.flip], TypeError, {"axis": Traced((2,), "i4")}, "`axis` … traced … static_argnames"),
    ([jb.flip], ValueError, {"axis": (1, -1)}, "`axis` (1, -1) … twice … once"),
    ([jb.flip], TypeError, {"inplace": 1}, "`inplace` … True or False … 1"),
    ([jb.repeat], ValueError, {"repeats": 3}, "`repeats` … 3 … tile( … repeat_interleave("),
    ([jb.repeat], ValueError, {"repeats": np.ones(2, int)}, "`repeats` … array … tile("),
    ([jb.repeat], ValueError, {"repeats": (-2, -3)}, "`repeats` … zero or more … (-2, -3)"),
    ([jb.repeat], TypeError, {"repeats": (2.0,)}, "`repeats` … integers … 2.0"),
    ([jb.repeat], ValueError, {"repeats": (2**62 + 1,)}, "float32[2, … too large … fewer repeats"),
    ([jb.tile], ValueError, {"reps": 2**70}, "float32[2, … too large … fewer repeats"),
    ([jb.tile], ValueError, {"reps": -1}, "`reps` … zero or more … -1"),
    ([jb.tile], TypeError, {"reps": np.ones((2, 2), "i4")}, "`reps` … integers … int32[2, 2]"),
    ([jb.tile], TypeError, {"reps": Traced((2,), "i4")}, "`reps` … traced … static_argnames"),
    ([jb.cast], TypeError, {"dtype": "text"}, "`dtype` … jnp.bfloat16 … 'text'"),
    ([jb.cast], TypeError, {"dtype": str}, "`dtype` … jnp.bfloat16 … str"),
    ([jb.cast], TypeError, {"dtype": Traced((), "f2")}, "`dtype` … jnp.bfloat16 … traced"),
    ([jb.cast], TypeError, {"dtype": (1, [])}, "`dtype` … jnp.bfloat16 … (1, [])"),
    ([jb.cast], TypeError, {"dtype": KEYS.type.dtype}, "`dtype` … jnp.bfloat16 … key"),
    ([jb.cast], TypeError, {"saturate": Traced((), bool)}, "`saturate` … static … traced bool"),
    ([jb.cast], ValueError, {"dtype": "c8", "saturate": True}, "`saturate` … complex64 … parts"),
    (
        [jb.cast],
        TypeError,
        {"dtype": jnp.int4, "implementation": "native"},
        "`implementation` … int4 … implementation=None",
    ),
    (RUN_LENGTH, ValueError, {"size": -1}, "`size` … 0 to 2**31 - 1 … -1"),
    (RUN_LENGTH, ValueError, {"size": 2**31}, "`size` … 0 to 2**31 - 1 … 2147483648"),
    (RUN_LENGTH, TypeError, {"size": 2.0}, "`size` … integer … 2.0"),
    (RUN_LENGTH, TypeError, {"size": Traced((), "i4")}, "`size` … traced … static_argnames"),
    (RUN_LENGTH, TypeError, {"fill_value": None}, "`fill_value` … scalar … None"),
    (RUN_LENGTH, TypeError, {"fill_value": X}, "`fill_value` … scalar … float32[2, 3]"),
    (RUN_LENGTH, TypeError, {"fill_value": 1j}, "`fill_value` … complex … real number"),
    (RUN_LENGTH, TypeError, {"fill_value": Traced((), "c8")}, "`fill_value` … complex … real"),
    (RUN_LENGTH, TypeError, {"fill_value": Traced((), KEYS.type.dtype)}, "`fill_value` … 0 … key"),
    (RUN_LENGTH, ValueError, {"fill_value": 2**64}, "`fill_value` 18446744073709551616 … float"),
    (RUN_LENGTH, ValueError, {"x": INTS, "fill_value": 128}, "`fill_value` 128 … -128 to 127"),
    (RUN_LENGTH, ValueError, {"x": INTS, "fill_value": 0.5}, "`fill_value` 0.5 … whole number"),
    (RUN_LENGTH, ValueError, {"x": INTS, "fill_value": np.nan}, "`fill_value` nan … whole number"),
    (RUN_LENGTH, ValueError, {"x": X > 0, "fill_value": np.int8(2)}, "`fill_value` 2 … 0 to 1"),
    (MASKED, ValueError, {"x": 7}, "`x` … scalar … x[None]"),
    (MASKED, ValueError, {"x": Traced((1, 2**31), "i1")}, "`x` … 2147483648 … shorter rows"),
    (MASKED, ValueError, {"axis": 2}, "`axis` 2 … from -2 to 1"),
    (MASKED, TypeError, {"axis": None}, "`axis` … integer … None"),
    (MASKED, TypeError, {"where": INTS}, "`where` … boolean … int8 … != 0"),
    (MASKED, TypeError, {"where": [True]}, "`where` … [True] … jnp.asarray"),
    (ENCODERS, ValueError, {"where": X.T > 0}, "`where` … (3, 2) … (2, 3) … or 1"),
    (ENCODERS, ValueError, {"where": X[None] > 0}, "`where` … (1, 2, 3) … (2, 3) … or 1"),
    (ENCODERS, ValueError, {"where": X > 0, "axis": 0}, "`where` … (2, 3) … axis 0, (2,) … or 1"),
    (
        ENCODERS,
        ValueError,
        {"x": np.ones((2, 5), "f4"), "axis": 0, "implementation": "native"},
        "`implementation` … 20 bytes … 1 to 16 … implementation=None",
    ),
    (
        ENCODERS,
        ValueError,
        {"x": X[:, :0], "axis": 0, "implementation": "native"},
        "`implementation` … 0 bytes … 1 to 16 … implementation=None",
    ),
    (ENCODERS, TypeError, {"equal_nan": None}, "`equal_nan` … True or False … None"),
    (ENCODERS, TypeError, {"return_index": 1}, "`return_index` … True or False … 1"),
    (ENCODERS, TypeError, {"return_inverse": "y"}, "`return_inverse` … True or False … 'y'"),
    (DECODER, TypeError, {"counts": 2.0}, "`counts` … integers … float … astype"),
    (DECODER, TypeError, {"counts": [True] * 3}, "`counts` … integers … bool … astype"),
    (DECODER, TypeError, {"counts": None}, "`counts` … None … jnp.asarray"),
    (DECODER, ValueError, {"counts": [[1, 2], [3]]}, "`counts` … [[1, 2], [3]] … Pad"),
    (DECODER, ValueError, {"counts": [1, -4, 2]}, "`counts` … zero or more … -4"),
    (DECODER, ValueError, {"counts": [1, 2]}, "`counts` … (2,) … (3,) or (2, 3)"),
    (DECODER, ValueError, {"counts": INTS, "axis": 0}, "`counts` … (2, 3) … shape (2,)"),
    (DECODER, ValueError, {"counts": INTS, "axis": None}, "`counts` … (2, 3) … axis=-1"),
    (DECODER, ValueError, {"counts": Traced((3,), "i4")}, "`size` … `counts` is traced … Pass"),
    (DECODER, ValueError, {"counts": [2**31, 2, 0]}, "`counts` … 2147483648 … jax_enable_x64"),
    (DECODER, ValueError, {"counts": [2**31 - 1, 1, 0]}, "`counts` … 2147483648 … `size`"),
    (DECODER, ValueError, {"counts": 2**30}, "`counts` … 3221225472 … `size`"),
    (
        DECODER,
        ValueError,
        {"x": Traced((1, 2**31), "i1"), "counts": 1, "size": 5},
        "`x` … 2147483648 … shorter rows",
    ),
    (SEGMENTS, ValueError, {"x": 7.0}, "`x` … scalar … x[None]"),
    (SEGMENTS, ValueError, {"x": Traced((2, 2**31), "f2")}, "`x` … 2147483648 … shorter rows"),
    (SEGMENTS, ValueError, {"axis": 2}, "`axis` 2 … from -2 to 1"),
    (SEGMENTS, TypeError, {"axis": None}, "`axis` … integer … None"),
    (SEGMENTS + INDEX, TypeError, {"counts": [1.0]}, "`counts` … integers … float … astype"),
    (SEGMENTS + INDEX, TypeError, {"counts": None}, "`counts` … None … jnp.asarray"),
    (SEGMENTS + INDEX, ValueError, {"counts": 3}, "`counts` … scalar … jnp.full(R, n)"),
    (SEGMENTS + INDEX, ValueError, {"counts": [2, -4]}, "`counts` … zero or more … -4 … maximum"),
    (SEGMENTS + INDEX, ValueError, {"counts": [2**31]}, "`counts` … 2147483648 … jax_enable_x64"),
    (
        SEGMENTS + INDEX,
        ValueError,
        {"counts": Traced((2**31,), "i1")},
        "`counts` … 2147483648 … rows",
    ),
    (SEGMENTS, ValueError, {"counts": [[1, 1], [2, 2]]}, "`counts` … 4 … length 3 … fit"),
    (SEGMENTS, ValueError, {"counts": [2**31 - 1] * 2 + [2]}, "`counts` … 4294967296 … length 3"),
    (SEGMENTS, ValueError, {"counts": [[1]] * 3}, "`counts` … (3, 1) … (n,) or (2, n)"),
    (SEGMENTS, ValueError, {"counts": [[1]] * 2, "axis": 0}, "`counts` … (2, 1) … pass axis=1"),
    (SEGMENTS, TypeError, {"starts": X[0]}, "`starts` … integers … float32 … astype"),
    (SEGMENTS, ValueError, {"starts": 0}, "`starts` … scalar … shape (1,)"),
    (SEGMENTS, ValueError, {"starts": [0, 1, 1, 3]}, "`starts` … (4,) … (3,) … one start"),
    (SEGMENTS, ValueError, {"starts": [-1, 1, 1]}, "`starts` holds -1 … from 0 to 3"),
    (SEGMENTS, ValueError, {"starts": [0, 1, 4]}, "`starts` holds 4 … from 0 to 3"),
    (SEGMENTS, ValueError, {"starts": [0, 2, 1]}, "`starts` … descend … 2 … 1 … Sort"),
    (
        SEGMENTS,
        ValueError,
        {"starts": [0, 0, 1]},
        "`counts` … at 0 … of 1 … `starts` is at 0 … Shorten",
    ),
    (SEGMENTS, ValueError, {"starts": [0, 1, 2]}, "`counts` … at 2 … of 2 … ends at 3 … Shorten"),
    (
        SEGMENTS,
        ValueError,
        {"counts": Traced((3,), "i4"), "starts": [[0, 1, 1], [2, 1, 3]]},
        "`starts` … descend … 2 … 1",
    ),
    (FOLDS, ValueError, {"op": "add"}, '`op` … "sum", "prod" … \'add\''),
    (FOLDS, ValueError, {"op": np.add}, '`op` … "sum", "prod" … add'),
    (FOLDS, TypeError, {"x": X + 1j, "op": "min"}, '`op` … "min" … complex64 … x.real'),
    ([jb.segment_scan], ValueError, {"op": "mean"}, "`op` … \"max\", got 'mean'"),
    ([jb.segment_scan], TypeError, {"reverse": 1}, "`reverse` … True or False … 1"),
    (SOFTMAX, TypeError, {"x": INTS}, "`x` … floats … int8 … astype"),
    (REDUCE, TypeError, {"order": X[0]}, "`order` … integers … float32 … astype"),
    (REDUCE, ValueError, {"order": [[0]] * 3}, "`order` … (3, 1) … (n,) or (2, n)"),
    (REDUCE, ValueError, {"order": [0, 1]}, "`counts` … 3 … `order` has length 2"),
    (REDUCE, ValueError, {"order": [0, 1, 2**32]}, "`order` … 4294967296 … jax_enable_x64"),
    (REDUCE, TypeError, {"fill_value": X}, "`fill_value` … scalar … float32[2, 3]"),
    (REDUCE, TypeError, {"fill_value": 1j}, "`fill_value` … complex … real number"),
    (
        REDUCE,
        ValueError,
        {"op": "argmax", "fill_value": 0.5},
        "`fill_value` 0.5 … int32 … the result",
    ),
    (INDEX, ValueError, {"counts": Traced((3,), "i4")}, "`size` … `counts` is traced … Pass"),
    (INDEX, ValueError, {"counts": [2**31 - 1, 1]}, "`counts` … 2147483648 … `size`"),
    (INDEX, ValueError, {"size": -1}, "`size` … 0 to 2**31 - 1 … -1"),
    (WITHOUT_X, ValueError, {"implementation": "gpu"}, "`implementation` … \"native\" … 'gpu'"),
    (COMPRESS, TypeError, {"where": None}, "`where` … None … jnp.asarray"),
    (COMPRESS, ValueError, {"where": True}, "`where` … () … (3,) or (2, 3)"),
    (COMPRESS, ValueError, {"where": X[:, :1] > 0}, "`where` … (2, 1) … (3,) or (2, 3)"),
    (COMPRESS, ValueError, {"where": np.ones((3, 3), bool)}, "`where` … (3, 3) … (3,) or (2, 3)"),
    (COMPRESS, ValueError, {"axis": 0}, "`where` … (2, 3) … shape (2,) … pass axis=1"),
    (INDICES, TypeError, {"mask": INTS}, "`mask` … boolean … int8 … mask != 0"),
    (INDICES, TypeError, {"mask": [True]}, "`mask` … [True] … jnp.asarray"),
    (INDICES, ValueError, {"mask": True}, "`mask` … scalar … mask[None]"),
    (INDICES, ValueError, {"mask": Traced((2**31,), bool)}, "`mask` … 2147483648 … shorter rows"),
    (INDICES, ValueError, {"size": -1}, "`size` … 0 to 2**31 - 1 … -1"),
    (GROUP, TypeError, {"keys": X}, "`keys` … integers … float32 … astype"),
    (GROUP, TypeError, {"keys": X > 0}, "`keys` … integers … bool … astype"),
    (GROUP, TypeError, {"keys": KEYS}, "`keys` … integers … key"),
    (GROUP, TypeError, {"keys": [1]}, "`keys` … [1] … jnp.asarray"),
    (GROUP, ValueError, {"keys": 1}, "`keys` … scalar … keys[None]"),
    (GROUP, ValueError, {"keys": np.array([2**32])}, "`keys` … 4294967296 … jax_enable_x64"),
    (GROUP, ValueError, {"keys": Traced((2**31,), "i1")}, "`keys` … 2147483648 … shorter rows"),
    (GROUP, ValueError, {"num_groups": -1}, "`num_groups` … 0 to 2**31 - 1 … -1"),
    (GROUP, ValueError, {"num_groups": 2**31}, "`num_groups` … 0 to 2**31 - 1 … 2147483648"),
    (GROUP, TypeError, {"num_groups": None}, "`num_groups` … integer … None"),
    (GROUP, TypeError, {"num_groups": Traced((), "i4")}, "`num_groups` … traced … static_arg"),
    (GROUP, TypeError, {"return_inverse": 1}, "`return_inverse` … True or False … 1"),
    (SUM, TypeError, {"data": [1, 2]}, "`data` … [1, 2] … jnp.asarray"),
    (SUM, TypeError, {"data": KEYS}, "`data` … PRNG keys … key_data"),
    (
        SUM,
        TypeError,
        {"data": X.astype(jnp.int4), "implementation": "native"},
        "`implementation` … int4 … implementation=None",
    ),
    (SUM, TypeError, {"segment_ids": [1, 0]}, "`segment_ids` … [1, 0] … jnp.asarray"),
    (SUM, TypeError, {"segment_ids": X[:, 0]}, "`segment_ids` … integers … float32 … astype"),
    (SUM, ValueError, {"segment_ids": 1}, "`segment_ids` … scalar … segment_ids[None]"),
    (SUM, ValueError, {"segment_ids": INTS}, "`segment_ids` … one axis … (2, 3) … jax.vmap"),
    (SUM, ValueError, {"segment_ids": INTS[0]}, "`segment_ids` … (3,) … (2, 3) … one id for each"),
    (SUM, ValueError, {"segment_ids": Traced((2,), "i4")}, "`num_segments` … traced … Pass"),
    (
        SUM,
        ValueError,
        {"segment_ids": np.uint32([0, 2**31])},
        "`segment_ids` … 2147483648 … `num_segments`",
    ),
    (SUM, ValueError, {"num_segments": -1}, "`num_segments` … 0 to 2**31 - 1 … -1"),
    (SUM, TypeError, {"num_segments": Traced((), "i4")}, "`num_segments` … traced … static_arg"),
    (SUM, TypeError, {"indices_are_sorted": 1}, "`indices_are_sorted` … True or False … 1"),
]


def valid_arguments(function):
    return WITHOUT_X.get(function) or {"x": X, **VALID[function]}


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(
    ("function", "error", "arguments", "message"),
    [
        pytest.param(function, *rest, id=f"{function.__name__}-{'-'.join(rest[1])}")
        for functions, *rest in ERRORS
        for function in functions
    ],
)
def test_bad_argument_is_named_with_its_value_and_a_remedy(function, error, arguments, message):
    arguments = valid_arguments(function) | arguments
    traced = {name: value.type for name, value in arguments.items() if isinstance(value, Traced)}
    pattern = ".*".join(map(re.escape, message.split(" … ")))
    with pytest.raises(error, match=f"^{function.__name__}: .*{pattern}"):
        jax.eval_shape(lambda traced: function(**arguments | traced), traced)


def lower(function, platform, **arguments):
    (_, first), *others = valid_arguments(function).items()
    traced = jax.jit(lambda first: function(first, **dict(others) | arguments)).trace(first)
    return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("function", [*VALID, *INDICES, *GROUP, *SUM])
def test_platform_without_kernels_gets_xla_or_an_error(function):
    assert "@jax_baracuda" in lower(function, "cpu", implementation="native")
    assert "jax_baracuda " not in lower(function, "tpu")
    assert "@jax_baracuda" not in lower(function, "tpu")
    with pytest.raises(ValueError, match=f"^{function.__name__}: .* tpu.*implementation=None"):
        lower(function, "tpu", implementation="native")


@pytest.mark.usefixtures("on_cpu")
def test_build_without_cuda_kernels_warns_once_and_says_how_to_get_them(monkeypatch):
    monkeypatch.delitem(jb._primitive.extensions.EXTENSIONS, "cuda", raising=False)
    jb._primitive.choice._warn_of_missing_cuda.cache_clear()
    with pytest.warns(RuntimeWarning, match="JAX_BARACUDA_CUDA=ON") as warnings:
        programs = [lower(function, "cuda") for function in VALID]
    assert len(warnings) == 1
    assert not any("@jax_baracuda" in program for program in programs)
    with pytest.raises(ValueError, match=r"^flip: .*cuda.*JAX_BARACUDA_CUDA=ON"):
        lower(jb.flip, "cuda", implementation="native")


@pytest.fixture
def gpus(monkeypatch, on_cpu):
    """Pretends that there are CUDA kernels, and GPUs of the given compute capabilities."""
    extensions, machine = jb._primitive.extensions.EXTENSIONS, jb._numerics.machine
    monkeypatch.setitem(extensions, "cuda", extensions["cpu"])
    monkeypatch.setattr(jb._primitive.lowering, "machine_for", lambda *_: machine.Machine.ANY)
    jb._primitive.choice._warn_of_old_gpu.cache_clear()
    return lambda *found: monkeypatch.setattr(machine, "compute_capabilities", lambda: found)


@pytest.mark.parametrize("capabilities", [(7.5,), (9.0, 7.5)])
def test_old_gpu_gets_xla_and_one_warning(gpus, capabilities):
    gpus(*capabilities)
    with pytest.warns(RuntimeWarning, match=r"plain XLA.* 8\.0, .* 7\.5") as warnings:
        programs = [lower(function, "cuda") for function in VALID]
    assert len(warnings) == 1
    # Neither a call, nor a mark that the compiler pass could turn into one.
    assert not any(re.search("@jax_baracuda|jax_baracuda ", program) for program in programs)
    assert "@jax_baracuda" in lower(jb.unique_consecutive, "cpu")


def test_native_is_refused_only_if_every_gpu_is_old(gpus):
    gpus(7.0, 7.5)
    with pytest.raises(ValueError, match=r"^flip: .* 8\.0, .* 7\.5.*implementation=None"):
        lower(jb.flip, "cuda", implementation="native")
    gpus(7.5, 8.0)
    assert "@jax_baracuda" in lower(jb.flip, "cuda", implementation="native")


@pytest.mark.parametrize("capabilities", [(), (8.0,), (12.0,)])
def test_new_or_absent_gpu_gets_the_kernel(gpus, capabilities):
    gpus(*capabilities)
    assert "@jax_baracuda" in lower(jb.unique_consecutive, "cuda")


@pytest.mark.usefixtures("on_cpu")
def test_concrete_jax_arrays_are_checked_inside_jit_too():
    negative, fill = jnp.array([1, -1, 1]), jnp.array(128)
    with pytest.raises(ValueError, match="zero or more"):
        jax.eval_shape(lambda x: jb.repeat_interleave(x, negative, 1), X)
    with pytest.raises(ValueError, match="-128 to 127"):
        jax.eval_shape(lambda x: jb.unique(x, fill_value=fill), INTS)


@pytest.mark.usefixtures("on_cpu")
def test_totals_past_64_bits_are_refused():
    counts = np.array([2**63, 2**63, 1], np.uint64)
    with jax.enable_x64(True), pytest.raises(ValueError, match="`size`"):
        jb.repeat_interleave(X, counts, 1)


@pytest.mark.usefixtures("device")
def test_result_too_large_to_allocate_is_an_error_and_the_process_goes_on():
    x = np.arange(1024, dtype=np.int32)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"RESOURCE_EXHAUSTED|[Oo]ut of memory"):
        jb.repeat(x, (2**38,)).block_until_ready()
    assert jb.repeat(x, (2,))[-1] == 1023


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("function", [jb.unique_consecutive, jb.unique])
def test_option_is_refused_though_an_equal_one_was_accepted(function):
    for name, right, wrong in [("size", 1, True), ("size", 1, 1.0), ("equal_nan", True, 1)]:
        function(INTS, **{name: right})
        with pytest.raises(TypeError, match=f"`{name}`"):
            function(INTS, **{name: wrong})


def deleted(*values):
    array = jnp.array(*values)
    array.delete()
    return array


NOT_VALUES = {
    "a Ref": lambda value: jax.new_ref(jnp.array(value)),
    "holds no values": lambda value: jax.ShapeDtypeStruct(np.shape(value), np.asarray(value).dtype),
    "deleted": deleted,
    "masked": np.ma.masked_array,
}


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("kind", NOT_VALUES)
@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        *((function, "x", np.ones((2, 3), np.float32)) for function in VALID),
        (jb.flip, "axis", np.int32(0)),
        (jb.flip, "axis", np.int32([0])),
        (jb.tile, "reps", np.int32([2])),
        (jb.repeat_interleave, "counts", np.int32([2])),
        (jb.repeat_interleave, "axis", np.int32(0)),
        (jb.segment_reduce, "counts", np.int32([2])),
        (jb.segment_reduce, "starts", np.int32([0, 1, 1])),
        (jb.segment_reduce, "order", np.int32([2, 1, 0])),
        (jb.segment_reduce, "fill_value", np.float32(2)),
        (jb.compress, "where", np.ones(3, bool)),
        (jb.true_indices, "mask", np.ones(3, bool)),
        (jb.group_by, "keys", np.int32([2])),
        (jb.group_by, "num_groups", np.int32(2)),
        (jb.segment_sum, "data", np.float32([2, 1])),
        (jb.segment_sum, "segment_ids", np.int32([2, 1])),
        (jb.unique, "size", np.int32(2)),
        (jb.unique, "where", np.ones(3, bool)),
        (jb.unique, "fill_value", np.float32(2)),
    ],
)
def test_array_without_plain_values_is_refused_by_name(function, name, value, kind):
    arguments = valid_arguments(function) | {name: NOT_VALUES[kind](value)}
    with pytest.raises(TypeError, match=f"^{function.__name__}: `{name}` is .*{kind}"):
        function(**arguments)


@pytest.mark.usefixtures("on_cpu")
def test_counts_that_fit_an_axis_get_it_offered():
    with pytest.raises(ValueError, match=r"shape \(6,\).* pass axis=0\.$"):
        jb.repeat_interleave(np.ones((3, 2), np.float32), [1, 2, 1], size=4)


@pytest.mark.usefixtures("on_cpu")
def test_runs_taken_for_a_pair_or_a_sequence_name_their_fields():
    runs = jb.unique(np.int32([2, 1, 2]))
    with pytest.raises(ValueError, match="`values, counts, num_runs`, and not into 2"):
        _values, _counts = runs
    with pytest.raises(TypeError, match="values, counts, num_runs, index and inverse"):
        runs[0]
    values, *rest = runs
    assert (values.tolist(), len(rest), len(tuple(runs))) == ([1, 2, 0], 2, 3)


def test_every_operation_has_a_valid_call():
    functions = filter(inspect.isfunction, vars(jb).values())
    assert {*VALID, *WITHOUT_X} == {
        f for f in functions if "implementation" in inspect.signature(f).parameters
    }


def test_operation_that_forgets_prng_keys_refuses_them(implementation):
    with pytest.raises(TypeError, match=r"^flip: `x` holds PRNG keys.*key_data"):
        Flip(implementation, (-1,), False)(jax.random.split(jax.random.key(0), 3))
