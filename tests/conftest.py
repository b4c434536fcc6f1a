"""Options and fixtures that run one suite on every platform.

`-k cuda` selects the GPU's tests and `-k "not cuda"` the others.
"""

import os

import jax
import pytest

import jax_baracuda as jb

# The huge tests need most of the GPU's memory.
if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:  # JAX refuses both names at once.
    os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", "0.92")
# Autotuning takes time and memory, and changes none of the programs' results.
os.environ["XLA_FLAGS"] = f"--xla_gpu_autotune_level=0 {os.getenv('XLA_FLAGS', '')}"
jax.config.update("jax_num_cpu_devices", 4)
pytest.register_assert_rewrite("programs")

# Most of the suite's time goes to compiling tiny programs for the CPU. Each flag has its default
# and a quicker value, and together those take a quarter of the time.
COMPILER_FLAGS = {
    "xla_backend_optimization_level": (3, 0),
    "xla_cpu_parallel_codegen_split_count": (32, 1),
}
if jax.__version_info__ < (0, 11):
    COMPILER_FLAGS["xla_cpu_use_fusion_emitters"] = ("true", "false")


def pytest_addoption(parser):
    parser.addoption(
        "--require-cuda",
        action="store_true",
        help="fail the CUDA tests, instead of skipping them, without a GPU or CUDA kernels",
    )
    parser.addoption(
        "--exhaustive",
        action="store_true",
        help="run only the tests that cast all 2^32 float32 values",
    )
    parser.addoption(
        "--quick-compile",
        action="store_true",
        help="have XLA compile quickly instead of well, except in the tests marked `codegen`",
    )
    parser.addoption(
        "--programs", type=int, default=64, help="how many random programs to try (default 64)"
    )


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        return bool(item.get_closest_marker("exhaustive")) == config.getoption("--exhaustive")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_configure(config):
    # Several processes share the GPU, so each takes memory as it needs it. The huge tests run
    # alone, and memory that was taken in pieces would have no room for their arrays.
    runs_alone = config.getoption("markexpr").startswith("huge")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", str(runs_alone).lower())
    if config.getoption("--quick-compile"):  # XLA then reads its flags again for each program.
        os.environ["XLA_FLAGS"] += " --xla_flags_reset=true"


@pytest.fixture(autouse=True)
def _compiler_flags(request, monkeypatch):
    if request.config.getoption("--quick-compile"):
        is_quick = not request.node.get_closest_marker("codegen")
        flags = [f"--{name}={values[is_quick]}" for name, values in COMPILER_FLAGS.items()]
        monkeypatch.setenv("XLA_FLAGS", " ".join([os.environ["XLA_FLAGS"], *flags]))


def why_cuda_is_missing():
    if "cuda" not in jb.native_platforms():
        return "this build has no CUDA kernels"
    try:
        jax.devices("cuda")
    except RuntimeError:
        return "JAX finds no GPU"
    return None


@pytest.fixture(params=["cpu", "cuda"])
def platform(request):
    """The platform's name. This changes no setting of JAX."""
    if request.param == "cuda" and (reason := why_cuda_is_missing()):
        (pytest.fail if request.config.getoption("--require-cuda") else pytest.skip)(reason)
    return request.param


@pytest.fixture
def strict():
    """Forbids implicit promotion, as a user of the library may."""
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def device(platform, strict):
    """Makes the platform's first device the default."""
    first = jax.local_devices(backend=platform)[0]
    with jax.default_device(first):
        yield first


@pytest.fixture
def on_cpu(strict):
    """For tests whose subject does not depend on the platform."""
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield


@pytest.fixture(params=["native", "xla"])
def implementation(request):
    return request.param
