"""CUDA and CPU kernels for JAX that move data, and whose results repeat bit for bit.

- Rearrange and convert: `flip`, `repeat`, `tile`, `cast`.
- Encode and decode runs: `unique_consecutive`, `repeat_interleave`.
- Work on segments: `segment_reduce`, `segment_softmax`, `segment_scan`, `segment_index`.
- Select by a mask: `compress`, `true_indices`.
- Group and deduplicate: `group_by`, `segment_sum`, `unique`.
"""

from jax_baracuda._ops.cast import cast
from jax_baracuda._ops.compress import compress
from jax_baracuda._ops.flip import flip
from jax_baracuda._ops.group_by import group_by
from jax_baracuda._ops.groups import Groups
from jax_baracuda._ops.repeat import repeat, tile
from jax_baracuda._ops.repeat_interleave import repeat_interleave
from jax_baracuda._ops.runs import Runs
from jax_baracuda._ops.segment_index import segment_index
from jax_baracuda._ops.segment_reduce import segment_reduce
from jax_baracuda._ops.segment_scan import segment_scan
from jax_baracuda._ops.segment_softmax import segment_softmax
from jax_baracuda._ops.segment_sum import segment_sum
from jax_baracuda._ops.true_indices import true_indices
from jax_baracuda._ops.unique import unique
from jax_baracuda._ops.unique_consecutive import unique_consecutive
from jax_baracuda._primitive.explain import Plan, explain
from jax_baracuda._primitive.extensions import __version__, export_checks, native_platforms

__all__ = [
    "Groups",
    "Plan",
    "Runs",
    "__version__",
    "cast",
    "compress",
    "explain",
    "export_checks",
    "flip",
    "group_by",
    "native_platforms",
    "repeat",
    "repeat_interleave",
    "segment_index",
    "segment_reduce",
    "segment_scan",
    "segment_softmax",
    "segment_sum",
    "tile",
    "true_indices",
    "unique",
    "unique_consecutive",
]
