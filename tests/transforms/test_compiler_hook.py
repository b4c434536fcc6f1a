"""What the hook into XLA's compiler does to a process: its failures, and the compilation cache."""

import textwrap

import pytest
from programs import output_of, start_python

pytestmark = pytest.mark.codegen

PRELUDE = """
import sys, warnings
import jax, jax.numpy as jnp, numpy as np

jax.config.update("jax_platforms", sys.argv[1])
x = np.arange(12.0, dtype=np.float32).reshape(3, 4)


def has_kernel(flip):
    compiled = jax.jit(lambda x: flip(x)).lower(x).compile()
    assert (np.asarray(compiled(x)) == x[::-1, ::-1]).all()
    return 'custom_call_target="jax_baracuda' in compiled.as_text()
"""


def start(source, *args):
    return start_python(PRELUDE + textwrap.dedent(source), *args)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("del jax.extend.xla.register_hlo_module_transformation", "could not hook into"),
        ("jb._primitive.fusion.hlo.Module = None", "could not put its kernels into"),
        ("jb._primitive.fusion.expression._MOVES.clear()", "could not read its own"),
    ],
    ids=["missing", "failing", "unknown primitive"],
)
def test_without_the_hook_there_is_one_warning_and_the_same_result(platform, fault, message):
    source = f"""
        import jax.extend.xla
        import jax_baracuda as jb

        {fault}
        with warnings.catch_warnings(record=True, action="always") as caught:
            print(has_kernel(jb.flip), has_kernel(jb.flip), jb.tile(x, 2).shape)
        print(*[each.message for each in caught], sep="\\n")
    """
    results, warning = output_of(start(source, platform)).splitlines()
    assert results == "False False (3, 8)"
    assert warning.startswith(f"jax_baracuda {message}")
    assert 'implementation="native"' in warning


def test_autotuning_a_swapped_fusion_prints_no_warning(platform):
    source = """
        import jax_baracuda as jb

        lowered = jax.jit(jb.flip).lower(np.ones((1023, 1025), np.float32))
        print("jax_baracuda_flip" in lowered.compile({"xla_gpu_autotune_level": 4}).as_text())
    """
    output, errors = start(source, platform).communicate(timeout=300)
    assert output == "True\n", errors
    assert "stack_frame_id" not in errors


def test_cache_serves_a_kernel_only_to_the_library_and_only_to_the_same_release(platform, tmp_path):
    source = """
        jax.config.update("jax_compilation_cache_dir", sys.argv[2])
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

        def report(flip):
            events.clear()
            print(has_kernel(flip), events.count("/jax/compilation_cache/cache_hits"))

        if sys.argv[3] != "absent":
            import jax_baracuda as jb

            jb._primitive.fusion.marks.__version__ += sys.argv[3]
            report(jb.flip)
        report(lambda x: jax.lax.rev(x, (0, 1)))
    """

    def run_with(library):
        return output_of(start(source, platform, tmp_path, library)).splitlines()

    assert run_with("") == ["True 0", "False 0"]
    # The hook has left the plain program, and its key, as a process without the library has them.
    assert run_with("absent") == ["False 1"]
    assert run_with("") == ["True 1", "False 1"]
    assert run_with(".post1") == ["True 0", "False 1"]
