"""Selecting and grouping in NumPy. Leading axes are rows."""

from typing import NamedTuple

import numpy as np
import reference


class Groups(NamedTuple):
    order: np.ndarray
    counts: np.ndarray
    inverse: np.ndarray


def true_indices(mask, size=None):
    length = mask.shape[-1]
    size, count = length if size is None else size, mask.sum(-1, np.int32)
    order = np.argsort(~mask, axis=-1, kind="stable")[..., :size].astype(np.int32)
    order = np.pad(order, [(0, 0)] * (mask.ndim - 1) + [(0, size - order.shape[-1])])
    return np.where(np.arange(size) < count[..., None], order, np.int32(length)), np.asarray(count)


def compress(x, where, axis=0, size=None, fill_value=0):
    """Repeats each slice once or not at all. `fill_value` may have one element for each row."""
    where = np.broadcast_to(where, x.shape[: axis % x.ndim + 1])
    size = x.shape[axis] if size is None else size
    values = reference.repeat_interleave(x, where, axis, size, fill_value)
    return values, np.asarray(where.sum(-1, np.int32))


def put_back(values, where, axis=0):
    """The transpose of `compress`."""
    axis %= values.ndim
    where = np.broadcast_to(where, (*values.shape[:axis], where.shape[-1]))
    slots = where.cumsum(-1) - 1
    *rows, places = np.nonzero(where & (slots < values.shape[axis]))
    result = np.zeros(where.shape + values.shape[axis + 1 :], values.dtype)
    result[*rows, places] = values[*rows, slots[*rows, places]]
    return result


def groups_of(keys, num_groups):
    """Each key's group, or `num_groups` if it is in none."""
    wide = keys.astype(np.int64)  # The largest unsigned keys become negative.
    return np.where((wide >= 0) & (wide < num_groups), wide, num_groups)


def group_by(keys, num_groups):
    groups = groups_of(keys, num_groups)
    order = np.argsort(groups, axis=-1, kind="stable")
    counts = np.zeros((*keys.shape[:-1], num_groups + 1), np.int32)
    np.add.at(counts, (*np.indices(keys.shape, sparse=True)[:-1], groups), 1)
    return Groups(order.astype(np.int32), counts[..., :-1], order.argsort(-1).astype(np.int32))


def segment_sum(data, ids, num_segments):
    """Added in 64 bits and rounded once. `ids` is `[*B, N]`."""
    order, counts, _ = group_by(ids, num_segments)
    terms = data[*np.indices(ids.shape, sparse=True)[:-1], order]
    return reference.sum_segments(terms, counts, ids.ndim - 1)


def take_segments(sums, ids):
    """The transpose of `segment_sum`."""
    axis = ids.ndim - 1
    padding = [(0, int(each == axis)) for each in range(sums.ndim)]
    rows = np.indices(ids.shape, sparse=True)[:-1]
    return np.pad(sums, padding)[*rows, groups_of(ids, sums.shape[axis])]
