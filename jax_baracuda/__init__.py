"""Flip, repeat, cast and run-length operations for JAX at the speed of a memory copy."""

from jax_baracuda._ops.cast import cast
from jax_baracuda._ops.flip import flip
from jax_baracuda._ops.repeat import repeat, tile
from jax_baracuda._ops.repeat_interleave import repeat_interleave
from jax_baracuda._ops.runs import Runs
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
    "tile",
    "unique",
    "unique_consecutive",
]
