"""NumPy's solutions on the CPU. It has one for some reductions, and for the index."""

import numpy as np
from jax import Array

from benchmarks import cases, segment_cases
from benchmarks.contenders import Solution

_UFUNCS = {"sum": np.add, "mean": np.add, "max": np.maximum, "logsumexp": np.logaddexp}


def solve(case: cases.Case, inputs: tuple[Array, ...], expected: list[Array]) -> Solution | None:
    """It gets the rows flattened, and the starts of the segments that have terms."""
    if isinstance(case, segment_cases.SegmentIndex):
        counts = case.counts.ravel()
        numbers = np.tile(np.arange(case.segments, dtype=np.int32), case.shape[0])

        def index() -> tuple[np.ndarray, np.ndarray]:
            begins = (counts.cumsum(dtype=np.int32) - counts).repeat(counts)
            return numbers.repeat(counts), np.arange(len(begins), dtype=np.int32) - begins

        return Solution(index, lambda got: np.array_equal(np.ravel(got), np.ravel(expected)))
    if not isinstance(case, segment_cases.SegmentReduce) or case.reduction not in _UFUNCS:
        return None
    x, counts = np.asarray(inputs[0]).reshape(-1, *case.shape[2:]), case.counts.ravel()
    has_terms = counts > 0
    starts = (counts.cumsum() - counts)[has_terms]
    lengths = counts[has_terms].astype(np.float32).reshape(-1, *[1] * (x.ndim - 1))
    wanted = np.asarray(expected[0], np.float32).reshape(-1, *x.shape[1:])[has_terms]

    def reduce() -> np.ndarray:
        result = _UFUNCS[case.reduction].reduceat(x, starts, dtype=np.float32)
        return (result / lengths if case.reduction == "mean" else result).astype(
            x.dtype, copy=False
        )

    return Solution(reduce, lambda got: np.allclose(got.astype(np.float32), wanted, 0.01, 0.01))
