"""The dtypes under test, random NumPy arrays of any of them, and comparison by bits."""

import ml_dtypes
import numpy as np


def _dtypes(names):
    return [np.dtype(getattr(ml_dtypes, name, name)) for name in names.split()]


BOOL = np.dtype(bool)
INTEGERS = _dtypes("int8 int16 int32 int64 uint8 uint16 uint32 uint64")
FLOATS = _dtypes("float8_e4m3fn float8_e5m2 float16 bfloat16 float32 float64")
COMPLEX = _dtypes("complex64 complex128")
OTHER_FLOAT8 = _dtypes(
    "float8_e3m4 float8_e4m3 float8_e4m3b11fnuz float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"
)
SUB_BYTE = _dtypes("int4 uint4 int2 uint2 float4_e2m1fn")

# What the kernels convert and compare, what they add, and what they move.
NUMBERS = [BOOL, *INTEGERS, *FLOATS]
SUMMANDS = [*INTEGERS, *FLOATS, *COMPLEX]
WHOLE_BYTES = [*NUMBERS, *COMPLEX, *OTHER_FLOAT8]


def is_inexact(dtype):
    return np.dtype(dtype).name.startswith(("float", "bfloat", "complex"))


def bits(x):
    """The elements of a real array as unsigned integers."""
    return x.view(f"u{x.dtype.itemsize}")


def is_nan(x):
    with np.errstate(invalid="ignore"):
        return np.isnan(x) if is_inexact(x.dtype) else np.zeros(x.shape, bool)


def random_bits(shape, dtype, seed=0):
    """Every bit pattern is as likely as any other, NaNs and subnormals included."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    data = np.frombuffer(bytearray(rng.bytes(int(np.prod(shape)) * dtype.itemsize)), np.uint8)
    if dtype == BOOL:
        data &= 1
    elif dtype in SUB_BYTE:
        data &= 2 ** (ml_dtypes.finfo if is_inexact(dtype) else ml_dtypes.iinfo)(dtype).bits - 1
    return data.view(dtype).reshape(shape)


def small_integers(shape, dtype, seed=0):
    """Values from -4 to 4, whose sums are exact in any order."""
    parts = np.random.default_rng(seed).integers(-4, 5, (2, *np.broadcast_shapes(shape)))
    return np.asarray(parts[0] + 1j * parts[1] if dtype in COMPLEX else parts[0]).astype(dtype)


def edge_values(dtype):
    """The values that a careless comparison confuses. For floats: zeros, subnormals and NaNs."""
    dtype = np.dtype(dtype)
    if dtype == BOOL or dtype in SUB_BYTE:
        return random_bits(16, dtype)
    if dtype in COMPLEX:
        parts = edge_values(f"f{dtype.itemsize // 2}")
        return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()
    sign = 1 << (8 * dtype.itemsize - 1)
    magnitudes = [0, 1, 2, sign // 2, sign - 2, sign - 1]
    if is_inexact(dtype):
        magnitudes.append(int(bits(np.array(np.inf).astype(dtype))) % sign)
    return np.array(magnitudes + [sign + m for m in magnitudes], f"u{dtype.itemsize}").view(dtype)


def random_runs(shape, dtype, mean_length=3, seed=0):
    """Runs of `edge_values`, which go on from one row into the next."""
    rng, pool, size = np.random.default_rng(seed), edge_values(dtype), int(np.prod(shape))
    run = np.cumsum(rng.random(size) < 1 / mean_length)
    return pool[rng.integers(len(pool), size=size + 1)[run]].reshape(shape)


def random_mask(shape, kept=0.7, seed=0):
    return np.asarray(np.random.default_rng(seed).random(shape) < kept)


def random_counts(shape, most=3, dtype=np.int32, seed=0):
    return np.asarray(np.random.default_rng(seed).integers(0, most + 1, shape)).astype(dtype)


def random_keys(shape, num_groups, outside=0.1, seed=0):
    """Integers below `num_groups`, but for a part that lies just outside, on either side."""
    rng = np.random.default_rng(seed)
    strays = rng.choice([-2, -1, num_groups, num_groups + 1], shape)
    inside = rng.integers(0, max(num_groups, 1), shape)
    return np.where(rng.random(shape) < outside, strays, inside).astype(np.int32)


def assert_same(actual, expected, label="", any_nan=False):
    """Requires one dtype, one shape and the same bits. With `any_nan`, all NaNs are alike."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{label}: got {actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
    )
    if actual.tobytes() == expected.tobytes():
        return
    got, wanted = (np.frombuffer(x.tobytes(), f"V{x.itemsize}") for x in (actual, expected))
    differs = (got != wanted).reshape(actual.shape)
    if any_nan:
        differs = differs & ~(is_nan(actual) & is_nan(expected))
    if differs.any():
        first = tuple(np.argwhere(differs)[0].tolist())
        raise AssertionError(
            f"{label}: {differs.sum()} of {differs.size} elements differ. At {first}: got "
            f"{actual[first]!r} (bytes {actual[first].tobytes().hex()}), expected "
            f"{expected[first]!r} (bytes {expected[first].tobytes().hex()})"
        )
