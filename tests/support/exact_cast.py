"""The rules of `cast` in exact arithmetic. Neither NumPy nor JAX is a safe reference for them.

`cast_one` states the rules in rational numbers. `cast` is its fast twin for arrays: it uses float64
only to hold values, to scale them by powers of two and to round them to integers, all exactly.
"""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
from samples import BOOL, FLOATS, bits


def _overflow(dtype, saturate):
    if saturate:
        return float(ml_dtypes.finfo(dtype).max)
    return math.nan if dtype == ml_dtypes.float8_e4m3fn else math.inf


def cast_one(value, dtype, saturate=False):
    """Converts a Python number, and returns one that `dtype` holds exactly."""
    if dtype == BOOL:
        return value != 0
    if dtype not in FLOATS:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        if isinstance(value, float) or saturate:
            return 0 if math.isnan(value) else math.trunc(min(max(value, least), most))
        return (value - least) % (most - least + 1) + least
    if math.isnan(value) or value == 0:
        return float(value)
    info, rounded = ml_dtypes.finfo(dtype), math.inf
    if not math.isinf(value):
        exact = abs(Fraction(value))
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
        rounded = round(exact / step) * step
    return math.copysign(
        _overflow(dtype, saturate) if rounded > float(info.max) else rounded, value
    )


def cast(x, dtype, saturate=False):
    x, dtype = np.asarray(x), np.dtype(dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        if dtype == BOOL:
            return np.asarray(x.astype(np.float64) != 0)
        if dtype in FLOATS:
            return _to_float(x.ravel(), dtype, saturate).reshape(x.shape)
        return _to_integer(x.ravel(), dtype, saturate).reshape(x.shape)


def _to_integer(x, dtype, saturate):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if x.dtype in FLOATS:
        whole = np.trunc(x.astype(np.float64))
        result = np.where((least <= whole) & (whole < most + 1), whole, 0).astype(dtype)
        result[whole < least], result[whole >= most + 1] = least, most
        return result
    result = x.astype(dtype)
    if saturate and x.dtype != BOOL:
        result[x < least], result[x > most] = least, most
    return result


def _to_float(x, dtype, saturate):
    info = ml_dtypes.finfo(dtype)
    if x.dtype.kind in "iu":
        magnitude = np.where(x < 0, -x.astype(np.uint64), x.astype(np.uint64))
        high, low = np.divmod(magnitude, np.uint64(2**12))
        if dtype != np.float64:  # Of the bits that float64 has no room for, only "any" matters.
            low = np.where(magnitude < 2**53, low, (low != 0) * np.uint64(2**11))
        value = np.where(x < 0, -1.0, 1.0) * (high * 2.0**12 + low)
    else:
        value = x.astype(np.float64)
    exponent = np.maximum(np.frexp(value)[1] - 1, info.minexp) - info.nmant
    rounded = np.ldexp(np.rint(np.ldexp(value, -exponent)), exponent)
    overflow = np.copysign(_overflow(dtype, saturate), value)
    return np.where(abs(rounded) > float(info.max), overflow, rounded).astype(dtype)


def all_values(dtype):
    """Every value of a dtype of at most 16 bits."""
    count = 2 if dtype == BOOL else 256**dtype.itemsize
    return np.arange(count, dtype=f"u{dtype.itemsize}").view(dtype)


def boundary_values(dtype):
    """The values of a 32- or 64-bit dtype on and beside the points where some conversion steps.

    Those are the narrow floats and the ties between them, ties of float32 and float64 in every
    binade, and the powers of two, where the integers end.
    """
    points = [np.ldexp(1.0, np.arange(-160, 130)), np.arange(0, 300, 0.5)]
    for narrow in FLOATS[:4]:
        with np.errstate(invalid="ignore"):
            values = abs(all_values(narrow).astype(np.float64))
        values = np.unique(values[np.isfinite(values)])
        values = np.append(values, 2 * values[-1] - values[-2])
        points += [values, (values[:-1] + values[1:]) / 2]
    ties = np.array([2**24 + 1, 2**24 + 3, 2**25 - 1, 1, 3, 5], np.float64)
    points.append(np.ldexp(ties[:, None], np.arange(-180, 110)).ravel())
    points = np.unique(np.concatenate(points))

    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            centres = np.append(points, [np.inf, np.nan]).astype(dtype)
        centres = np.concatenate([centres, -centres])
    else:
        whole = [int(point) for point in points[points < 2.0**64]]
        whole += [tie << n for tie in (2**53 + 1, 2**53 + 3, 2**54 - 1) for n in range(11)]
        centres = np.unique(np.array(whole, np.uint64))
        centres = np.concatenate([centres, -centres]).astype(dtype)
    centres = np.unique(bits(centres))
    return np.concatenate([centres - 1, centres, centres + 1]).view(dtype)
