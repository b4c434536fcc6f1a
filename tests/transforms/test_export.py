"""`jax.export`, stored programs, and the persistent compilation cache."""

import functools
import re

import jax
import numpy as np
import pytest
import reference
import stored_programs
from operations import EXAMPLES, FUSING, each_of
from programs import (
    FIRST_TARGETS,
    NATIVE,
    TARGETS,
    assert_trees_same,
    collectives,
    native_calls,
    output_of,
    run,
    start_python,
)
from samples import random_counts, small_integers

import jax_baracuda as jb

# A build without CUDA kernels exports the XLA form for CUDA.
pytestmark = pytest.mark.filterwarnings("ignore:jax_baracuda was built without CUDA")


def export(function, *args, platforms=("cpu", "cuda", "tpu")):
    exporter = jax.export.export(
        jax.jit(function), platforms=platforms, disabled_checks=jb.export_checks()
    )
    return exporter(*args)


def symbolic(arrays, shapes):
    return jax.export.symbolic_args_specs(tuple(arrays), tuple(shapes[: len(arrays)]))


def test_every_target_has_a_stored_program():
    targets = set(jb._primitive.extensions.EXTENSIONS["cpu"].handlers())
    assert targets == set(stored_programs.PROGRAMS)
    assert {f"jax_baracuda_{name}_v1" for name in TARGETS} <= targets


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("target", stored_programs.PROGRAMS)
def test_stored_program_still_runs(target):
    _, arguments, expected = stored_programs.PROGRAMS[target]
    try:
        exported = jax.export.deserialize(bytearray(stored_programs.path_of(target).read_bytes()))
    except ValueError as error:
        if "backward-compatibility window" not in str(error):
            raise
        pytest.skip("this JAX no longer reads the file; test_released_targets.py holds its call")
    name = target.removeprefix("jax_baracuda_").rpartition("_v")[0]
    # A mean through an order first counts the places that are inside the axis.
    calls = [name] * (2 if name == "segment_reduce" else 1)
    assert_trees_same(run(exported.call, *arguments, calls=calls), expected())


@pytest.mark.usefixtures("device")
@each_of(EXAMPLES)
@pytest.mark.parametrize("implementation", [None, "native"])
def test_symbolic_shapes_and_their_gradient(example, implementation):
    """Exporting for TPU too traces the XLA form with symbolic shapes."""
    function = functools.partial(example, implementation=implementation)
    platforms = jb.native_platforms() if implementation else ("cpu", "cuda", "tpu")
    operands = example.operands(3, length=11)
    cotangent = example.cotangent(*operands)
    exported = export(function, *symbolic(operands, ["b, n", "b, n", ""]), platforms=platforms)
    exported = jax.export.deserialize(exported.serialize(vjp_order=1))

    def program(cotangent, x, *others):
        _, pull_back = jax.vjp(lambda x: exported.call(x, *others)[0], x)
        return exported.call(x, *others), pull_back(cotangent)[0]

    compiled = jax.jit(program).lower(cotangent, *operands).compile()
    if implementation or example not in FUSING:
        assert set(example.pull_back_calls) <= set(native_calls(compiled))
    results, gradient = compiled(cotangent, *operands)
    assert_trees_same(results, example.expected(*operands))
    np.testing.assert_array_equal(gradient, example.expected_pull_back(cotangent, *operands)[0])


@pytest.mark.usefixtures("device")
def test_sizes_repeats_and_fill_values_may_be_symbolic(implementation):
    def program(x, counts):
        (rows, length), options = x.shape, {"implementation": implementation}
        tiled, pull_back = jax.vjp(lambda x: jb.repeat(x, (rows,), **options), x)
        return [
            pull_back(tiled),
            jb.repeat_interleave(x, 2, 1, **options),
            jb.repeat_interleave(x, counts, 1, size=2 * length, fill_value=rows, **options),
            jb.unique_consecutive(x, **options),
        ]

    # The kernels need their workspace only for long rows.
    length = 40_001 if implementation == "native" else 7
    x, counts = small_integers((3, length), np.float32), random_counts(length)
    exporter = jax.export.export(
        jax.jit(program), platforms=jb.native_platforms(), disabled_checks=jb.export_checks()
    )
    exported = exporter(*symbolic([x, counts], ["b, n", "n"]))
    decoded = reference.repeat_interleave(x, counts, 1, 2 * length, 3)
    expected = [3 * x, np.repeat(x, 2, 1), decoded, reference.encode(x)[:3]]
    assert_trees_same(jax.jit(exported.call)(x, counts), expected)


@pytest.mark.usefixtures("device")
def test_unique_of_a_symbolic_length_has_the_workspace_for_any():
    exported = export(jb.unique, *symbolic([np.ones((3, 1), np.int32)], ["_, n"]))
    for length in (11, 4097):
        x = small_integers((3, length), np.int32)
        assert_trees_same(run(exported.call, x, calls=["unique"]), reference.unique(x)[:3])


@pytest.mark.usefixtures("on_cpu")
@each_of(EXAMPLES)
@pytest.mark.parametrize("shape", ["_, _", "b, _"], ids=["static", "symbolic"])
def test_program_exported_for_one_device_takes_a_sharded_batch(example, shape):
    operands = example.operands(8)
    exported = export(example, *symbolic(operands, [shape, shape, ""]), platforms=["cpu"])
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu"), ("x",)), jax.P("x"))
    placed = [jax.device_put(x, rows) if x.ndim else x for x in operands]
    compiled = jax.jit(exported.call).lower(*placed).compile()
    assert_trees_same(compiled(*placed), example.expected(*operands))
    assert "b" in shape or collectives(compiled) == []


@pytest.mark.usefixtures("on_cpu")
def test_export_needs_the_safety_check_of_each_target_disabled():
    with pytest.raises(ValueError, match="jax_baracuda_flip_v1"):
        jax.export.export(jax.jit(lambda x: jb.flip(x, **NATIVE)))(np.ones(3, np.float32))


@pytest.mark.usefixtures("on_cpu")
@each_of([each for each in EXAMPLES if each.forward in FIRST_TARGETS])
def test_script_that_names_the_first_eight_targets_still_exports(example):
    checks = [
        jax.export.DisabledSafetyCheck.custom_call(f"jax_baracuda_{n}_v1") for n in FIRST_TARGETS
    ]
    assert set(checks) <= set(jb.export_checks())
    operands = example.operands(3)
    function = jax.jit(functools.partial(example, implementation=None))
    exported = jax.export.export(function, platforms=["cpu"], disabled_checks=checks)(*operands)
    assert set(re.findall(r"@jax_baracuda_(\w+)_v1", exported.vjp().mlir_module())) <= {
        *FIRST_TARGETS
    }
    assert_trees_same(exported.call(*operands), example.expected(*operands))


@pytest.mark.usefixtures("device")
@each_of(FUSING)
def test_default_that_fuses_is_exported_as_plain_xla(example):
    """With a mark, the compilation cache could serve a kernel to a process without the library."""
    (x,), function = example.operands(3), functools.partial(example, implementation=None)
    exported = export(function, *symbolic([x], ["b, n"]))
    assert not re.search(r"@jax_baracuda|jax_baracuda =", exported.mlir_module())
    assert_trees_same(run(exported.call, x, calls=[]), example.expected(x))


def test_another_process_runs_an_export_and_hits_the_compilation_cache(platform, tmp_path):
    def program(x):
        return jb.unique_consecutive(jb.tile(jb.flip(jb.cast(x, np.int8)), 2), size=4)

    x = np.array([1, 1, 2], np.float32)
    (tmp_path / "export").write_bytes(export(program, *symbolic([x], ["n"])).serialize())
    source = """
        import pathlib, sys
        import jax
        import numpy as np
        import jax_baracuda as jb

        folder = pathlib.Path(sys.argv[2])
        jax.config.update("jax_platforms", sys.argv[1])
        jax.config.update("jax_compilation_cache_dir", str(folder / "cache"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

        exported = jax.export.deserialize(bytearray((folder / "export").read_bytes()))
        runs = jax.jit(lambda x: exported.call(jb.flip(x)))(np.array([2, 1, 1], np.float32))
        print(type(runs) is jb.Runs, runs.values.tolist(), runs.counts.tolist())
        print("hits", events.count("/jax/compilation_cache/cache_hits"))
    """
    for hits in (0, 1):
        output = output_of(start_python(source, platform, tmp_path))
        assert output == f"True [2, 1, 2, 1] [1, 2, 1, 2]\nhits {hits}\n"
