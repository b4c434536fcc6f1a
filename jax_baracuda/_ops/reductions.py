"""The reductions of `segment_reduce`: their dtypes, their empty results and their XLA forms."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda._numerics import dtypes, ordinals
from jax_baracuda._numerics.convert import convert
from jax_baracuda._ops import folds, rowwise, segment_scan
from jax_baracuda._ops.layout import Layout, places_in
from jax_baracuda._ops.segment_softmax import exponentials

# The kernels know each by its place here.
OPS = (*segment_scan.OPS, "mean", "argmin", "argmax", "logsumexp")


def result_dtype(op: str, dtype: np.dtype) -> np.dtype:
    if op in ("argmin", "argmax") or (op in ("sum", "prod") and dtype == np.bool_):
        return np.dtype(np.int32)
    if op in ("mean", "logsumexp") and not dtypes.is_inexact(dtype):
        return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    return dtype


def empty_result(op: str, dtype: np.dtype, length: int) -> Array:
    """What a segment of no terms gives, in the result's `dtype`, on an axis of `length`."""
    value: Any = {"sum": 0, "mean": 0, "prod": 1, "argmin": length, "argmax": length}.get(op)
    if value is not None:
        return jnp.asarray(value, dtype)
    if dtype == np.bool_:
        return jnp.asarray(op == "min")
    limits: Any = jnp.finfo(dtype) if dtypes.is_float(dtype) else jnp.iinfo(dtype)
    value = limits.max if op == "min" else limits.min
    if dtypes.is_float(dtype) and np.isinf(np.array(np.inf).astype(dtype)):
        value = np.inf if op == "min" else -np.inf
    return jnp.asarray(np.array(value, dtype))


def reduce_row(
    op: str, x: Array, cuts: Any, order: Array | None, lengths: Array | None, fill: Array
) -> Array:
    """The XLA form, for one row."""
    length = x.shape[0]
    layout = Layout(length if order is None else order.size, *cuts)
    if x.size == 0 or layout.size == 0:
        return jnp.broadcast_to(fill, (layout.num_segments, *x.shape[1:]))
    terms = _Terms(layout, length, None if order is None else places_in(order, length))
    lengths = layout.lengths if lengths is None else jnp.minimum(lengths, layout.lengths)
    lengths = rowwise.expand(lengths, x.ndim)

    if op in ("argmin", "argmax"):
        result = terms.place_of_largest(ordinals.to_strengths(x, op == "argmin", equal_zeros=True))
    elif op in ("min", "max"):
        weakest = ordinals.to_strengths(empty_result(op, x.dtype, length), op == "min")
        strengths = terms.taken(ordinals.to_strengths(x, op == "min"), weakest)
        strongest = folds.scatter("max", weakest, strengths, layout.ids, layout.num_segments)
        result = ordinals.from_strengths(strongest, x.dtype, op == "min")
    else:
        wide = x.astype(dtypes.summand(fill.dtype))
        result = convert(_arithmetic(op, wide, terms, lengths), fill.dtype, saturate=False)
    return dtypes.move_bits(lambda result, fill: jnp.where(lengths > 0, result, fill), result, fill)


def _arithmetic(op: str, x: Array, terms: "_Terms", lengths: Array) -> Array:
    if op == "prod":
        return folds.multiply(terms.taken(x, 1), terms.layout)
    if op == "logsumexp":
        maximum, powers = exponentials(terms.taken(x, -np.inf), terms.layout)
        # The terms that are infinite have NaN as their power.
        logarithm = jnp.log(folds.add(powers, terms.layout))
        has_nan = terms.any(jnp.isnan(x))
        return jnp.where((maximum == np.inf) & ~has_nan, maximum, maximum + logarithm)
    total = folds.add(terms.taken(x, 0), terms.layout)
    if op == "sum":
        return total
    divisor = jnp.maximum(lengths, 1).astype(total.real.dtype)
    if dtypes.is_complex(total.dtype):
        return lax.complex(_divide(total.real, divisor), _divide(total.imag, divisor))
    return _divide(total, divisor)


def _divide(total: Array, divisor: Array) -> Array:
    """XLA's float32 quotient on CUDA can be two ulps off, so its remainder corrects it there."""
    quotient = total / divisor
    if total.dtype != np.float32:
        return quotient

    def corrected() -> Array:
        step = (total - quotient * divisor) / divisor
        return jnp.where(jnp.isfinite(step) & (step != 0), quotient + step, quotient)

    return lax.platform_dependent(default=lambda: quotient, cuda=corrected)


class _Terms:
    """The slices that a row's slots stand for: those at `places`, or else their own."""

    def __init__(self, layout: Layout, length: int, places: Array | None) -> None:
        self.layout, self.length, self.places = layout, length, places
        self.ids = layout.ids
        if places is not None:
            self.ids = jnp.where(places < length, self.ids, layout.num_segments)

    def taken(self, x: Array, neutral: Any) -> Array:
        if self.places is None:
            return x
        is_inside = rowwise.expand(self.places < self.length, x.ndim)
        return jnp.where(is_inside, jnp.take(x, self.places, axis=0, mode="clip"), neutral)

    def any(self, mask: Array) -> Array:
        return folds.scatter(
            "max", False, self.taken(mask, False), self.ids, self.layout.num_segments
        )

    def place_of_largest(self, strengths: Array) -> Array:
        size, count = self.layout.size, self.layout.num_segments
        strengths = self.taken(strengths, 0)
        largest = folds.scatter("max", np.iinfo(strengths.dtype).min, strengths, self.ids, count)
        slots = rowwise.expand(rowwise.positions(size), strengths.ndim)
        candidates = jnp.where(strengths == self.layout.spread(largest), slots, size)
        first = folds.scatter("min", size, candidates, self.ids, count)
        if self.places is None:
            return first
        return jnp.where(first < size, jnp.take(self.places, first, mode="clip"), self.length)
