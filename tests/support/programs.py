"""Compiles and runs programs, and reads from their HLO which native kernels they call."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest
from samples import assert_same

import jax_baracuda as jb

needs_cuda_build = pytest.mark.skipif("cuda" not in jb.native_platforms(), reason="no CUDA kernels")

NATIVE = {"implementation": "native"}
# Scripts written before `export_checks` list these by name.
FIRST_TARGETS = (
    "flip",
    "repeat",
    "repeat_grad",
    "cast",
    "unique_consecutive",
    "unique",
    "repeat_interleave",
    "repeat_interleave_grad",
)
TARGETS = (
    *FIRST_TARGETS,
    "segment_reduce",
    "segment_softmax",
    "segment_softmax_grad",
    "segment_scan",
    "segment_scan_grad",
    "segment_index",
    "compress",
    "compress_grad",
    "true_indices",
    "group_by",
    "segment_sum",
    "unique_parts",
    "unique_consecutive_parts",
)


def native_calls(compiled):
    """The sorted targets of the native calls, without prefix and version."""
    return sorted(re.findall(r'custom_call_target="jax_baracuda_(\w+)_v\d+"', compiled.as_text()))


def shapes_of_native_results(compiled):
    """The shape of each native call's first result."""
    pattern = r'= \(?\w+\[([\d,]*)\].* custom-call\(.*custom_call_target="jax_baracuda_'
    shapes = re.findall(pattern, compiled.as_text())
    assert len(shapes) == len(native_calls(compiled))
    return [tuple(map(int, re.findall(r"\d+", shape))) for shape in shapes]


def collectives(compiled):
    pattern = r" (all-gather|all-reduce|all-to-all|collective-\w+|reduce-scatter)(?:-start)?\("
    return sorted(set(re.findall(pattern, compiled.as_text())))


def run(function, *args, calls):
    """Runs `function` under `jit`, and requires that it makes exactly the native `calls`."""
    compiled = jax.jit(function).lower(*args).compile()
    assert native_calls(compiled) == sorted(calls)
    return compiled(*args)


def if_native(implementation, *calls):
    return [] if implementation == "xla" else list(calls)


GROUPED_SUM = ("group_by", "segment_reduce")


def small_sum(platform):
    """The calls of a `segment_sum` of few, narrow slices. Any wider than 64 are grouped."""
    return ("segment_sum",) if platform == "cpu" else GROUPED_SUM


def assert_trees_same(actual, expected, label="", any_nan=False):
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    for i, (got, wanted) in enumerate(pairs):
        assert_same(got, wanted, f"{label}, result {i}", any_nan)


class Cases:
    """Calls that are checked in one program, since compiling is most of a test's time.

    NumPy arrays among a call's arguments are traced, and all else is static. Each call must be one
    native call of `target` and one of each of `others`, unless the implementation is "xla" or there
    is nothing to compute.
    64-bit types are on only if an argument or an expected result needs them.
    """

    def __init__(self, implementation, target, *others, any_nan=False):
        self.implementation, self.target, self.any_nan = implementation, target, any_nan
        self.others, self.cases, self.calls = others, [], []

    def add(self, expected, function, *args, **kwargs):
        self.cases.append((expected, function, (args, kwargs)))
        if self.target and args[0].size and any(x.size for x in jax.tree.leaves(expected)):
            self.calls += if_native(self.implementation, self.target, *self.others)

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error is None:
            self._check()

    def _check(self):
        expected, functions, arguments = zip(*self.cases, strict=True)
        leaves, tree = jax.tree.flatten(arguments)
        arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)}

        def program(traced):
            arguments = tree.unflatten(traced.get(i, leaf) for i, leaf in enumerate(leaves))
            return [
                function(*args, **kwargs, implementation=self.implementation)
                for function, (args, kwargs) in zip(functions, arguments, strict=True)
            ]

        wide = ("int64", "uint64", "float64", "complex128")
        with jax.enable_x64(any(x.dtype.name in wide for x in jax.tree.leaves((arrays, expected)))):
            results = run(program, arrays, calls=self.calls)
        for result, wanted, case in zip(results, expected, arguments, strict=True):
            label = f"{self.implementation} {jax.tree.map(_describe, case)}"
            assert_trees_same(result, wanted, label, self.any_nan)


def _describe(leaf):
    return f"{leaf.dtype}{list(leaf.shape)}" if isinstance(leaf, np.ndarray) else leaf


def pull_back(function):
    """Turns `function(x, ...)` into `(x, cotangent, ...) -> the cotangent of x`."""

    def backward(x, cotangent, *args, **kwargs):
        return jax.linear_transpose(lambda x: function(x, *args, **kwargs), x)(cotangent)[0]

    return backward


def start_python(source, *args, **environment):
    """Starts a process that imports the same package, and the modules beside this one."""
    path = [Path(jb.__file__).parent.parent, Path(__file__).parent, os.getenv("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, path)))
    return subprocess.Popen(
        [sys.executable, "-P", "-c", textwrap.dedent(source), *map(str, args)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output
