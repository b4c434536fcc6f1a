"""The exported programs in `stored_programs/`, one for each FFI target, and what they must return.

They stand for what users have stored, so they are never made again. For a new target, add an entry
to `PROGRAMS`, write its call out in `test_released_targets.py`, and run this file with the oldest
supported JAX and a build that has CUDA kernels:

    python tests/support/stored_programs.py
"""

from pathlib import Path

import jax
import numpy as np
import reference
import segment_reference
import selection_reference
from programs import NATIVE, pull_back
from samples import random_counts, random_keys, random_mask, random_runs, small_integers

import jax_baracuda as jb
from jax_baracuda._ops.segment_scan import Recurrence

FOLDER = Path(__file__).with_suffix("")

# The rows are long enough for the kernels to use the workspace, whose size is stored too.
LENGTH = 100_003
X = small_integers((2, LENGTH), np.float32)
KEYS, WHERE = random_runs(X.shape, np.float32, 20), random_mask(X.shape, 0.99)
COUNTS = random_counts(X.shape)
# Segments of 1, 2, 4 and 2^16 elements, whose means and softmaxes of equal terms are exact.
POWERS, STARTS = np.int32([[1, 2**16, 0, 2, 4]] * 2), np.int32([[1, 5, 70_000, 70_000, 90_000]] * 2)
ORDER = np.arange(LENGTH, dtype=np.int32)[::-1].copy()
ONES = np.ones_like(X)
IDS, TRIPLES = random_keys(X.shape, 1000), random_runs((*X.shape, 3), np.float16, 20)
OF_PARTS = {"axis": 1, "fill_value": 9, "return_index": True, "return_inverse": True}

# For each target: a function, its arguments, and a function that returns the right result.
BINNED = [small_integers((2**17, 2), np.float32), random_keys(2**17, 100).astype(np.int32)]

PROGRAMS = {
    "jax_baracuda_flip_v1": (lambda x: jb.flip(x, 1, inplace=True), [X], lambda: X[:, ::-1]),
    "jax_baracuda_repeat_v1": (
        lambda x: jb.repeat(x, (2, 3), **NATIVE),
        [X],
        lambda: np.tile(X, (2, 3)),
    ),
    "jax_baracuda_repeat_grad_v1": (
        lambda x: pull_back(jb.tile)(x[:, :1], x, LENGTH, **NATIVE),
        [X],
        lambda: X.sum(1, keepdims=True),
    ),
    "jax_baracuda_cast_v1": (
        lambda x: jb.cast(x, np.uint8, saturate=True, **NATIVE),
        [X.astype(np.int32)],
        lambda: X.clip(0).astype(np.uint8),
    ),
    "jax_baracuda_unique_consecutive_v1": (
        lambda x, where: jb.unique_consecutive(
            x, where=where, fill_value=9, equal_nan=True, return_index=True, return_inverse=True
        ),
        [KEYS, WHERE],
        lambda: reference.encode(KEYS, None, WHERE, 9, equal_nan=True),
    ),
    "jax_baracuda_unique_v1": (
        lambda x: jb.unique(x, size=16384, fill_value=9),
        [KEYS[:, :4096]],
        lambda: reference.unique(KEYS[:, :4096], 16384, None, 9)[:3],
    ),
    "jax_baracuda_repeat_interleave_v1": (
        lambda x, counts: jb.repeat_interleave(x, counts, 1, size=2 * LENGTH, fill_value=9),
        [X, COUNTS],
        lambda: reference.repeat_interleave(X, COUNTS, 1, 2 * LENGTH, 9),
    ),
    "jax_baracuda_repeat_interleave_grad_v1": (
        lambda x, counts: pull_back(jb.repeat_interleave)(x, x, counts, 1, size=LENGTH),
        [X, COUNTS],
        lambda: reference.sum_segments(X, COUNTS, 1),
    ),
    "jax_baracuda_segment_reduce_v1": (
        lambda x, counts, starts, order: jb.segment_reduce(
            x, "mean", counts=counts, starts=starts, order=order, axis=1, fill_value=9
        ),
        [X, POWERS, STARTS, ORDER],
        lambda: segment_reference.reduce(X, "mean", POWERS, STARTS, ORDER, 9),
    ),
    "jax_baracuda_segment_softmax_v1": (
        lambda x, counts, starts: jb.segment_softmax(x, counts=counts, starts=starts, axis=1),
        [ONES, POWERS, STARTS],
        lambda: segment_reference.softmax(ONES, POWERS, STARTS),
    ),
    "jax_baracuda_segment_softmax_grad_v1": (
        lambda g, x, counts: jax.vjp(lambda x: jb.segment_softmax(x, counts=counts, axis=1), x)[1](
            g
        )[0],
        [X, ONES, POWERS],
        lambda: segment_reference.softmax(ONES, POWERS, cotangent=X),
    ),
    "jax_baracuda_segment_scan_v1": (
        lambda x, counts, starts: jb.segment_scan(
            x, "max", counts=counts, starts=starts, axis=1, reverse=True
        ),
        [X, POWERS, STARTS],
        lambda: segment_reference.scan(X, "max", POWERS, STARTS, reverse=True),
    ),
    "jax_baracuda_segment_scan_grad_v1": (
        lambda b, a, counts: Recurrence("native", 0, False, False)(b, a, counts)[0],
        [X + 5, ONES, POWERS],
        lambda: segment_reference.recurrence(X + 5, ONES, POWERS),
    ),
    "jax_baracuda_segment_index_v1": (
        lambda counts: jb.segment_index(counts, size=2 * LENGTH),
        [COUNTS],
        lambda: segment_reference.index(COUNTS, 2 * LENGTH),
    ),
    "jax_baracuda_compress_v1": (
        lambda x, where: jb.compress(x, where=where, axis=1, fill_value=9),
        [TRIPLES, WHERE],
        lambda: selection_reference.compress(TRIPLES, WHERE, 1, None, 9),
    ),
    "jax_baracuda_compress_grad_v1": (
        lambda x, where: pull_back(lambda x: jb.compress(x, where=where, axis=1)[0])(x, x),
        [X, WHERE],
        lambda: selection_reference.put_back(X, WHERE, 1),
    ),
    "jax_baracuda_true_indices_v1": (
        jb.true_indices,
        [WHERE],
        lambda: selection_reference.true_indices(WHERE),
    ),
    "jax_baracuda_group_by_v1": (
        lambda keys: jb.group_by(keys, 1000, return_inverse=True),
        [IDS],
        lambda: selection_reference.group_by(IDS, 1000),
    ),
    "jax_baracuda_segment_sum_v1": (
        lambda x, ids: jb.segment_sum(x, ids, 100),
        BINNED,
        lambda: selection_reference.segment_sum(*BINNED, 100),
    ),
    "jax_baracuda_unique_parts_v1": (
        lambda x, where: jb.unique(x, where=where, equal_nan=False, **OF_PARTS),
        [TRIPLES, WHERE],
        lambda: reference.unique(TRIPLES, None, WHERE, 9, equal_nan=False, axis=1),
    ),
    "jax_baracuda_unique_consecutive_parts_v1": (
        lambda x, where: jb.unique_consecutive(x, where=where, equal_nan=True, **OF_PARTS),
        [TRIPLES, WHERE],
        lambda: reference.encode(TRIPLES, None, WHERE, 9, equal_nan=True, axis=1),
    ),
}


def path_of(target):
    return FOLDER / f"{target}.bin"


def store_missing_programs():
    if "cuda" not in jb.native_platforms():
        raise SystemExit("This build has no CUDA kernels, so it would store the XLA form for CUDA.")
    jax.config.update("jax_traceback_in_locations_limit", 0)  # Keeps file names out.
    for target, (function, arguments, _) in PROGRAMS.items():
        if not path_of(target).exists():
            export = jax.export.export(
                jax.jit(function), platforms=("cpu", "cuda"), disabled_checks=jb.export_checks()
            )
            path_of(target).write_bytes(export(*arguments).serialize())
            print("stored", target)


if __name__ == "__main__":
    store_missing_programs()
