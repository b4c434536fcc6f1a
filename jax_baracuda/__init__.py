"""Flip, repeat, cast and run-length operations for JAX at the speed of a memory copy."""

from jax_baracuda._cast import cast
from jax_baracuda._explain import Plan, explain
from jax_baracuda._extensions import __version__, export_checks, native_platforms
from jax_baracuda._flip import flip
from jax_baracuda._repeat import repeat, tile
from jax_baracuda._repeat_interleave import repeat_interleave
from jax_baracuda._runs import Runs
from jax_baracuda._unique import unique
from jax_baracuda._unique_consecutive import unique_consecutive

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
