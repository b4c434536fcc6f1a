"""Draws counts and shapes around the edges of the kernels' chunks and pieces."""

import numpy as np
from samples import INTEGERS


def draw_counts(kernels, shape, mean, size):
    rng, dtype = kernels.rng, kernels.pick([np.dtype(np.int32)] * 4 + INTEGERS)
    limits = np.iinfo(dtype)
    counts = rng.integers(0, 2 * mean + 1, shape).clip(max=min(limits.max, 2**62)).astype(dtype)
    style = kernels.pick(["uniform", "uniform", "equal", "sparse", "skewed", "wild"])
    if style == "equal":  # Segments then end exactly where pieces do.
        counts[...] = min(mean, limits.max)
    elif style == "sparse":
        counts[..., : shape[-1] * 2 // 3] = 0
    elif style == "skewed":
        counts[..., rng.integers(shape[-1])] = min(size * 3 // 4, limits.max)
    elif style == "wild":
        counts[rng.random(shape) < 0.1] = limits.min
        counts[rng.random(shape) < 3 / shape[-1]] = limits.max
    return counts


def draw_problem(kernels, dtype, has_features):
    """The number of rows, the counts, the size and the shape of a slice."""
    elements = kernels.pick([2**10, 2**16, 2**18, 2**19]) // min(dtype.itemsize, 4)
    features = kernels.length(kernels.pick([16, 600, elements // 4])) if has_features else 1
    slots = max(elements // features, 2)
    mean = kernels.length(kernels.pick([2, 16, slots]))
    segments = kernels.pick([kernels.length(slots / mean), max(slots // mean // 2, 1)])
    size = kernels.pick(
        [segments * mean] * 3 + [segments * mean * 2 + 3, kernels.length(segments * mean)]
    )
    rows = kernels.pick([1, 2, max(slots // (segments * mean), 3)])
    counts = draw_counts(
        kernels, kernels.pick([(segments,), (rows, segments), (rows, segments)]), mean, size
    )
    return rows, counts, size, (features,) * has_features


def draw_starts(kernels, counts, size):
    """Starts that leave gaps of some style, or that are out of order and out of range."""
    rng, dtype = kernels.rng, kernels.pick([np.dtype(np.int32)] * 6 + INTEGERS)
    limits, lengths = np.iinfo(dtype), counts.astype(np.float64).clip(0, size)
    mean = size / max(counts.shape[-1], 1)
    gaps = rng.random(counts.shape) * kernels.pick([0, 2, mean]) * (rng.random(counts.shape) < 0.5)
    if counts.size and kernels.chance(0.3):
        gaps[..., kernels.pick([0, rng.integers(counts.shape[-1])])] = size // 3
    starts = (lengths + gaps.round()).cumsum(-1) - lengths
    starts *= kernels.pick([1, 1, 0.6])
    starts = starts.clip(max=min(limits.max, 2**62)).astype(dtype)
    if kernels.chance(0.25):
        starts[rng.random(starts.shape) < 0.1] = limits.min
        starts[rng.random(starts.shape) < 0.1] //= 2
        starts[rng.random(starts.shape) < 1 / max(starts.shape[-1], 1)] = limits.max
    return starts


def draw_order(kernels, rows, size, length):
    """Places on an axis of `length`, some of which may lie outside it."""
    rng, shape = kernels.rng, kernels.pick([(size,), (rows, size)])
    order = rng.integers(0, length, shape, np.int32)
    for outside in (-1, -(2**31), 2**31 - 1, length):
        order[rng.random(shape) < kernels.pick([0, 0, 0.01, 0.5])] = outside
    return order
