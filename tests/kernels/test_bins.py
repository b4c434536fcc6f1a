"""The sums into few segments, on rows around the edges of their chunks."""

import numpy as np
import pytest
import selection_reference
from samples import assert_same, small_integers

from jax_baracuda._ops.segment_sum import SumIntoBins


def draw_ids(kernels, shape, num_segments):
    ids = kernels.rng.integers(-1, num_segments + 1, shape, np.int32)
    # These differ from an id that is in range only in bits that no lane votes on.
    strays = ids + np.int32(kernels.pick([2**12, 2**16, -(2**31) + 1]))
    return kernels.pick(
        [ids, np.sort(ids), ids % 3, 0 * ids, np.where(kernels.mask(shape), strays, ids)]
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
def test_sums_match_numpy(kernels, dtype):
    for length in [1, 33, 2047, 4096, 4097, 70_001] * 2:
        rows, features = kernels.pick([1, 3]), kernels.pick([1, 1, 3, 8])
        most = 8192 // np.dtype(dtype).itemsize // features
        num_segments = kernels.pick([1, most, min(kernels.length(most), most)])
        data = small_integers((rows, length, features), dtype)
        ids = draw_ids(kernels, kernels.pick([(length,), (rows, length)]), num_segments)
        (sums,) = kernels.call(SumIntoBins("native", 1, num_segments), data, ids)
        pairs = zip(data, np.broadcast_to(ids, (rows, length)), strict=True)
        expected = [selection_reference.segment_sum(*pair, num_segments) for pair in pairs]
        assert_same(sums, np.stack(expected), f"{data.shape} into {num_segments}")
    kernels.assert_reached("bins")


def test_dropped_nan_reaches_no_sum(kernels):
    data, ids = np.float32([1, np.nan, 4, np.inf] * 2000), np.int32([0, 64, 1, -63] * 2000)
    assert_same(kernels.call(SumIntoBins("native", 0, 2), data, ids)[0], np.float32([2000, 8000]))
