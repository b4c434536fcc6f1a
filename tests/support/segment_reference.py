"""The operations on segments in NumPy, in 64 bits. `x` is `[rows, length, *features]`."""

import exact_cast
import ml_dtypes
import numpy as np
from samples import BOOL, COMPLEX, FLOATS, assert_same, is_inexact, is_nan

SCANS = ("sum", "prod", "min", "max")
REDUCTIONS = (*SCANS, "mean", "argmin", "argmax", "logsumexp")


def bounds(rows, size, counts, starts=None):
    """Where each segment begins and ends, once what is out of range has been made safe."""

    def clipped(values):
        values = np.broadcast_to(values, (rows, np.shape(values)[-1]))
        return np.clip(values.astype(np.float64), 0, size).astype(np.int64)

    if starts is None:
        edges = np.minimum(np.pad(clipped(counts), ((0, 0), (1, 0))).cumsum(-1), size)
        return edges[:, :-1], edges[:, 1:]
    begins = np.maximum.accumulate(clipped(starts), axis=-1)
    following = np.pad(begins, ((0, 0), (0, 1)), constant_values=size)[:, 1:]
    return begins, np.minimum(begins + clipped(counts), following)


class Members:
    """The terms of all segments in turn: each one's segment through all rows, its row and place."""

    def __init__(self, shape, counts, starts=None, order=None):
        rows, length = shape[:2]
        size = length if order is None else np.shape(order)[-1]
        begins, ends = bounds(rows, size, counts, starts)
        self.shape = begins.shape
        lengths = (ends - begins).ravel()
        self.segment = np.repeat(np.arange(lengths.size), lengths)
        self.row = self.segment // max(self.shape[1], 1)
        self.place = begins.ravel()[self.segment] + self.positions()
        if order is not None:
            places = np.broadcast_to(order, (rows, size))[self.row, self.place].astype(np.float64)
            kept = (places >= 0) & (places < length)
            self.segment, self.row = self.segment[kept], self.row[kept]
            self.place = places[kept].astype(np.int64)
        self.firsts = np.flatnonzero(np.diff(self.segment, prepend=-1))
        self.lengths = np.diff(self.firsts, append=self.segment.size)

    def positions(self):
        return np.arange(self.segment.size) - np.searchsorted(self.segment, self.segment)

    def terms(self, x):
        return x[self.row, self.place]

    def reduce(self, ufunc, terms):
        """One result for each segment that has terms."""
        return ufunc.reduceat(terms, self.firsts) if len(terms) else terms

    def spread(self, results):
        return np.repeat(results, self.lengths, axis=0)

    def placed(self, terms, like):
        result = np.zeros(like.shape, terms.dtype)
        result[self.row, self.place] = terms
        return result


def result_dtype(op, dtype):
    if op.startswith("arg") or (op in ("sum", "prod") and dtype == BOOL):
        return np.dtype(np.int32)
    if op in ("mean", "logsumexp") and not is_inexact(dtype):
        return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    return dtype


def empty_result(op, dtype, length):
    if op not in ("min", "max", "logsumexp"):
        return {"sum": 0, "mean": 0, "prod": 1}.get(op, length)
    if dtype == BOOL:
        return op == "min"
    if not is_inexact(dtype):
        return ml_dtypes.iinfo(dtype).max if op == "min" else ml_dtypes.iinfo(dtype).min
    highest = np.inf if np.isinf(np.array(np.inf).astype(dtype)) else ml_dtypes.finfo(dtype).max
    return highest if op == "min" else -highest


def _wide(x, to_float=False):
    with np.errstate(invalid="ignore"):
        if x.dtype in COMPLEX:
            return x.astype(np.complex128)
        return x.astype(np.float64 if to_float or is_inexact(x.dtype) else np.int64)


def _narrow(x, dtype):
    return exact_cast.cast(x, dtype) if dtype in FLOATS else x.astype(dtype)


def _ranks(terms, for_minimum, equal_zeros):
    """Each term's rank, of which the largest wins, and a term of each rank."""
    flat = terms.ravel()
    key = _wide(flat) if is_inexact(flat.dtype) or flat.dtype.itemsize == 1 else flat
    if is_inexact(flat.dtype) and not equal_zeros:
        # NumPy sorts complex numbers by their real and then their imaginary part.
        key = np.stack([key, np.copysign(1, key)], -1).view(np.complex128)[:, 0]
    distinct, ranks = np.unique(np.where(is_nan(flat), key.dtype.type(0), key), return_inverse=True)
    ranks = np.where(
        is_nan(flat), len(distinct), len(distinct) - 1 - ranks if for_minimum else ranks
    )
    examples = np.zeros(len(distinct) + 1, flat.dtype)
    examples[ranks] = flat
    return ranks.reshape(terms.shape), examples


def _column(values, like):
    return values.reshape(-1, *[1] * (like.ndim - 1))


@np.errstate(all="ignore")
def reduce(x, op, counts, starts=None, order=None, fill_value=None):
    """`fill_value` may have an element for each row."""
    members, dtype = Members(x.shape, counts, starts, order), result_dtype(op, x.dtype)
    terms = members.terms(x)
    if op in ("min", "max"):
        ranks, examples = _ranks(terms, op == "min", equal_zeros=False)
        results = examples[members.reduce(np.maximum, ranks)]
    elif op in ("argmin", "argmax"):
        ranks, _ = _ranks(terms, op == "argmin", equal_zeros=True)
        wins = ranks == members.spread(members.reduce(np.maximum, ranks))
        numbers = np.where(wins, _column(np.arange(len(terms)), terms), len(terms))
        results = members.place[members.reduce(np.minimum, numbers)]
    elif op == "logsumexp":
        results = _narrow(members.reduce(np.logaddexp, _wide(terms, True)), dtype)
    elif op == "mean":
        sums = members.reduce(np.add, _wide(terms, True))
        results = _narrow(sums / _column(members.lengths, sums), dtype)
    else:
        results = _narrow(
            members.reduce(np.add if op == "sum" else np.multiply, _wide(terms)), dtype
        )

    fill = np.asarray(empty_result(op, dtype, x.shape[1]) if fill_value is None else fill_value)
    result = np.empty((*members.shape, *x.shape[2:]), dtype)
    result[...] = _column(fill.astype(dtype), result)
    result[np.divmod(members.segment[members.firsts], max(members.shape[1], 1))] = results
    return result


def _running(combine, terms, positions, reverse):
    """Combines each of a tuple of terms with those 1, 2, 4 and so on places back."""
    terms = [each[::-1].copy() if reverse else each.copy() for each in terms]
    distance = 1
    while (later := np.flatnonzero(positions >= distance)).size:
        states = combine(
            *(each[later - distance] for each in terms), *(each[later] for each in terms)
        )
        for each, state in zip(terms, states if len(terms) > 1 else [states], strict=True):
            each[later] = state
        distance *= 2
    return terms[0][::-1] if reverse else terms[0]


def _positions(members, reverse):
    positions = members.positions()
    return (members.spread(members.lengths) - 1 - positions)[::-1] if reverse else positions


@np.errstate(all="ignore")
def scan(x, op, counts, starts=None, reverse=False):
    members = Members(x.shape, counts, starts)
    terms, positions = members.terms(x), _positions(members, reverse)
    if op in ("min", "max"):
        ranks, examples = _ranks(terms, op == "min", equal_zeros=False)
        return members.placed(examples[_running(np.maximum, [ranks], positions, reverse)], x)
    running = _running(np.add if op == "sum" else np.multiply, [_wide(terms)], positions, reverse)
    return members.placed(_narrow(running, result_dtype(op, x.dtype)), x)


def recurrence(b, a, counts, starts=None, reverse=False):
    members = Members(b.shape, counts, starts)
    terms = [_wide(members.terms(each)) for each in (b, a)]
    running = _running(
        lambda b0, a0, b1, a1: (b0 * a1 + b1, a0 * a1), terms, _positions(members, reverse), reverse
    )
    return members.placed(_narrow(running, b.dtype), b)


@np.errstate(all="ignore")
def softmax(x, counts, starts=None, cotangent=None):
    """Or its derivative, applied to `cotangent`."""
    members = Members(x.shape, counts, starts)
    terms = _wide(members.terms(x))
    largest = members.spread(members.reduce(np.maximum, terms))
    powers = np.exp(terms - largest)
    result = np.where(
        largest == -np.inf, 0, powers / members.spread(members.reduce(np.add, powers))
    )
    if cotangent is not None:
        g = _wide(members.terms(cotangent))
        result = result * (g - members.spread(members.reduce(np.add, result * g)))
    return members.placed(_narrow(result, x.dtype), x)


def index(counts, size):
    """`counts` is `[rows, R]`."""
    members, like = Members((len(counts), size), counts), np.empty((len(counts), size))
    ids = members.placed(members.segment % max(counts.shape[1], 1) - counts.shape[1], like)
    positions = members.placed(members.positions(), like)
    return (ids + counts.shape[1]).astype(np.int32), positions.astype(np.int32)


def assert_close(actual, expected, label="", scale=0):
    """Allows a step of the dtype, and some of the accumulator's, also at the size of `scale`."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return assert_same(actual, expected, label)
    info = ml_dtypes.finfo(expected.dtype)
    accumulated = 64 * min(float(info.eps), 2.0**-23)
    np.testing.assert_allclose(
        _wide(actual),
        _wide(expected),
        rtol=float(info.eps) + accumulated,
        atol=accumulated * scale + max(float(info.smallest_subnormal), 2.0**-120),
        err_msg=label,
    )
