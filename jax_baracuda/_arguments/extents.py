"""Reads concrete `counts` on the host, and remembers what it found for each JAX array."""

import dataclasses
import weakref
from typing import Any

import jax
import numpy as np
from jax import Array

from jax_baracuda._arguments.static import MAX_LENGTH


@dataclasses.dataclass(slots=True)
class Extent:
    """What the checks need to know of concrete counts."""

    shape: tuple[int, ...]
    least: int
    most: int
    # Of a row, found only for a call without `size`.
    largest_total: int | None
    on_cpu: bool = True
    watcher: weakref.ref | None = None


# Reading counts on the host takes about as long again as a small call, and longer than the kernel
# for a large one. So a JAX array that has been read has an entry here for as long as it lives. The
# entry is under its `id`, because arrays cannot be hashed.
known: dict[int, Extent] = {}


def recall(counts: Any, size: int | None) -> Extent | None:
    """What was found when `counts` was last read, if a call with this `size` can rely on it."""
    extent = known.get(id(counts))
    if extent is None or counts.is_deleted():
        return None
    # Uneven counts with a size go to the kernel, which takes whatever they hold by then.
    if size is not None and 0 <= extent.least < extent.most:
        return extent
    # On the CPU an array may share its memory with NumPy or PyTorch, which can change it.
    is_complete = size is not None or extent.largest_total is not None
    return extent if is_complete and not extent.on_cpu else None


def measure(counts: Array | np.ndarray, with_total: bool) -> Extent:
    host = to_host(counts)
    # On a small array `argmin` and `argmax` are several times faster than `min` and `max`.
    least, most = (host.item(host.argmin()), host.item(host.argmax())) if host.size else (0, 0)
    extent = Extent(host.shape, least, most, _largest_total(host, most) if with_total else None)
    if isinstance(counts, Array):
        key = id(counts)
        devices: set[Any] = counts.devices()
        extent.on_cpu = any(device.platform == "cpu" for device in devices)
        extent.watcher = weakref.ref(counts, lambda _: known.pop(key, None))
        known[key] = extent
    return extent


def to_host(counts: Array | np.ndarray) -> np.ndarray:
    if isinstance(counts, np.ndarray):
        return counts
    if not counts.is_fully_addressable:
        from jax.experimental import multihost_utils

        with jax.core.eval_context():
            return multihost_utils.process_allgather(counts, tiled=True)
    with jax.transfer_guard_device_to_host("allow"):
        return np.asarray(counts)


def _largest_total(counts: np.ndarray, most: int) -> int:
    """Exact unless it is past the limit anyway, which keeps the sums within 64 bits."""
    if not 0 < most <= MAX_LENGTH or counts.ndim == 0:
        return most
    totals = np.add.reduce(counts, -1, np.int64, keepdims=True)
    return totals.item(totals.argmax())
