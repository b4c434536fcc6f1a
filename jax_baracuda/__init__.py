"""Flip, repeat, cast, run-length and segment operations for JAX at the speed of a memory copy."""

from jax_baracuda._ops.cast import cast
from jax_baracuda._ops.flip import flip
from jax_baracuda._ops.repeat import repeat, tile
from jax_baracuda._ops.repeat_interleave import repeat_interleave
from jax_baracuda._ops.runs import Runs
from jax_baracuda._ops.segment_index import segment_index
from jax_baracuda._ops.segment_reduce import segment_reduce
from jax_baracuda._ops.segment_scan import segment_scan
from jax_baracuda._ops.segment_softmax import segment_softmax
from jax_baracuda._ops.unique import unique
from jax_baracuda._ops.unique_consecutive import unique_consecutive
from jax_baracuda._primitive.explain import Plan, explain
from jax_baracuda._primitive.extensions import __version__, export_checks, native_platforms

__all__ = [
    "Plan",
    "Runs",
    "__version__",
    "cast",
    "explain",
    "export_checks",
    "flip",
    "native_platforms",
    "repeat",
    "repeat_interleave",
    "segment_index",
    "segment_reduce",
    "segment_scan",
    "segment_softmax",
    "tile",
    "unique",
    "unique_consecutive",
]
