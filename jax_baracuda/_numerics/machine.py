"""What an XLA form may take for granted about the device that will run it."""

import enum
import functools
from collections.abc import Callable

import jax
from jax import Array

from jax_baracuda._numerics import dtypes


class Machine(enum.Enum):
    ANY = enum.auto()
    CPU = enum.auto()
    # GPUs with instructions for bfloat16, and those that also have them for float8.
    AMPERE = enum.auto()
    HOPPER = enum.auto()

    @property
    def is_gpu(self) -> bool:
        return self in (Machine.AMPERE, Machine.HOPPER)

    def move(self, move: Callable[[Array], Array], x: Array) -> Array:
        """`dtypes.move_bits`, less the bitcasts where XLA is known not to widen."""
        return move(x) if self.is_gpu and x.dtype in dtypes.NUMBERS else dtypes.move_bits(move, x)


@functools.cache
def compute_capabilities() -> tuple[float, ...]:
    """Those of this process's GPUs. Asking starts JAX's back ends."""
    try:
        return tuple(float(gpu.compute_capability) for gpu in jax.local_devices(backend="cuda"))
    except RuntimeError:  # The program is being lowered for a GPU elsewhere.
        return ()


@functools.cache
def machine_for(platform: str, exporting: bool) -> Machine:
    if platform == "cpu":
        return Machine.CPU
    if platform != "cuda" or exporting:
        return Machine.ANY
    oldest = min(compute_capabilities(), default=0)
    return Machine.HOPPER if oldest >= 9 else Machine.AMPERE if oldest >= 8 else Machine.ANY
