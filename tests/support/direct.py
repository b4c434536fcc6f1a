"""Calls the kernels without XLA, each buffer in an exact allocation that the sanitizers watch.

On the CPU each call runs on every instruction set. Calls differ in their buffers' alignment, the
index width of tiles, the number of threads, the GPU that they are planned for, and whether the
results and the workspace start as garbage or unwritten.
"""

import functools
import importlib
import itertools
import math
import re

import numpy as np
from jax.core import ShapedArray
from samples import assert_same, random_bits

# Every function that a back end launches, in groups that one test reaches. A group has the CPU's
# names and then CUDA's, each with spaces between.
KERNELS = {
    "tiles": ("copy_tiles gather_rows shuffle_tiles", "rearrange_tiles"),
    "exchanges": ("exchange_tiles",) * 2,
    "bands": ("shuffle_tiles", "rearrange_bands"),
    "sums of copies": ("sum_tiles sum_groups", "fold_tiles sum_tiles sum_groups"),
    "conversions": ("convert",) * 2,
    "encodings": (
        "encode_each_row encode_chained_tiles",
        "encode_packed_rows encode_chained_tiles",
    ),
    "short encodings": ("encode_short_rows", "encode_packed_rows"),
    "sorts": ("sort_each_row sort_short_rows", "sort_packed_rows"),
    "encodings of parts": ("encode_parts", "encode_elements pad_slots"),
    "short sorts with options": (
        "rank_short_rows sort_each_row_by_digits",
        "sort_packed_rows find_slots sort_packed_by_digits pad_slots",
    ),
    "hashed sorts": ("", "hash_packed_rows"),
    "long sorts": (
        "sort_each_row_by_digits sort_long_rows",
        "tally_digits scatter_by_digit encode_sorted_tiles",
    ),
    "shortcuts": ("", "choose_shortcut sort_bins"),
    "censuses": ("", "find_box clear_cells count_cells list_cells finish_census"),
    "short groupings": ("group_each_row", "count_packed_rows group_packed_rows"),
    "long groupings": ("group_each_row group_long_rows", "tally_tiles scan_tiles split_tiles"),
    "groupings in buckets": (
        "",
        "sort_tiles_by_bucket scan_tiles split_buckets split_pending_chunks",
    ),
    "groupings of very long rows": ("", "sort_tiles_by_bucket scan_tiles gather_buckets"),
    "groupings of wide keys": ("", "tally_digits scatter_by_digit"),
    "selections": (
        "select_packed_rows select_each_row select_chained_tiles",
        "select_packed_rows select_chained_tiles",
    ),
    "restorations": (
        "restore_packed_rows restore_each_row restore_chained_tiles",
        "restore_packed_rows restore_chained_tiles",
    ),
    "windows": ("", "sort_into_windows write_panes"),
    "windows that are sorted twice": ("", "sort_into_windows sort_and_write_panes"),
    "bins": ("sum_into_bins sum_tables",) * 2,
    "buckets": ("", "sort_slices_by_bucket scan_tiles sum_buckets_into_bins sum_bucket_tables"),
    "repeats": ("repeat_slices", "repeat_narrow_slices repeat_wide_slices"),
    "narrow reductions": ("reduce_elements", "reduce_staged_slices reduce_crossings"),
    "wide reductions": (
        "reduce_slices",
        "reduce_staged_slices reduce_wide_slices reduce_crossings",
    ),
    "scans": ("scan_slices",) * 2,
    "softmaxes": ("normalise_slices", "normalise_slices normalise_open_fragments"),
    "indices": ("index_slots",) * 2,
    "many chunks": ("find_chunk_starts", "total_chunks scan_chunks"),
}
# Those that only prepare or complete another's work, and that no plan names.
AIDES = {
    "sum_groups",
    "reduce_crossings",
    "normalise_open_fragments",
    "find_chunk_starts",
    "total_chunks",
    "scan_chunks",
    "tally_digits",
    "sort_into_windows",
    "write_panes",
    "sort_and_write_panes",
    "encode_sorted_tiles",
    "pad_slots",
    "find_slots",
    "sum_tables",
    "sum_bucket_tables",
    "tally_tiles",
    "scan_tiles",
    "sort_tiles_by_bucket",
    "split_pending_chunks",
    "sort_slices_by_bucket",
    *KERNELS["shortcuts"][1].split(),
    *KERNELS["censuses"][1].split(),
}
# One plan's kernel that is another's aide.
BORROWED = {"scatter_by_digit": {"encode_elements"}}

# The multiprocessors, and the bytes of shared memory of each.
CARDS = {
    "H100": (132, 228 * 2**10),
    "A100": (108, 164 * 2**10),
    "L4": (58, 100 * 2**10),
    "B200": (148, 228 * 2**10),
    "A2": (10, 100 * 2**10),
}


@functools.cache
def _names_in(description):
    return frozenset(re.findall(r"::(\w+)", description))


def _avals(arrays):
    return [ShapedArray(x.shape, x.dtype) for x in arrays]


def _signature(op, operands):
    """The types of the operands and of the results with the workspace, and the attributes."""
    batch, rows = op.split(_avals(operands))
    results = [(row.dtype.name, (*batch, *row.shape)) for row in op.result_rows(*rows)]
    if (workspace := op.workspace_bytes(*rows)) is not None:
        results.append(("uint8", (*batch, workspace)))
    attributes = {name: [int(n) for n in np.ravel(v)] for name, v in op.attributes().items()}
    return [(x.dtype.name, x.shape) for x in operands], results, attributes


class Kernels:
    def __init__(self, platform):
        self.platform = platform
        self.extensions = [importlib.import_module(f"jax_baracuda._{platform}")]
        if platform == "cpu":
            # Without AVX2 the baseline runs twice, so that the draws reach the same kernels.
            second = "_cpu_avx2" if self.extensions[0].processor_has_avx2() else "_cpu"
            self.extensions.append(importlib.import_module(f"jax_baracuda.{second}"))
        self.rng = np.random.default_rng(0)
        self.wide_index = itertools.cycle([False, True, True, False])
        # None is the card that is present.
        self.cards = itertools.cycle([None, None, None, *list(CARDS.values())[1:]])
        self.reached = set()
        self.last_kernel = None
        # A test that sets this to a list finds each call's workspace in it.
        self.workspaces = None

    def call(self, op, *operands):
        """Runs the target of the operation `op`, and returns its results."""
        first, *others = [self._call(each, op, operands) for each in self.extensions]
        for results in others:
            for result, expected in zip(results, first, strict=True):
                assert_same(result, expected, f"AVX2 against the baseline, {op}", any_nan=True)
        return first

    def plan(self, op, *operands, card="H100"):
        """Plans a call on arrays that need only have a shape and a dtype."""
        call = op.target, *_signature(op, operands), bool(op.aliases())
        plan = self.extensions[0].rehearse(*call, CARDS[card])
        return plan | {"launched": self._launched(plan)}

    def _launched(self, plan):
        """The functions that the dispatch launches, which have to be what the plan names."""
        known, launched = self.names(*KERNELS), set()
        for description, _blocks, _shared_bytes in plan["launches"]:
            names = _names_in(description) & known
            assert len(names) == 1, f"KERNELS should list one function of {description}"
            launched |= names
        aides = AIDES | BORROWED.get(plan["kernel"], set())
        assert launched - aides == {plan["kernel"]} - {"none"}
        return launched

    def _call(self, extension, op, operands):
        operand_types, result_types, attributes = _signature(op, operands)
        outputs = [random_bits(shape, dtype, seed=1) for dtype, shape in result_types]
        results = outputs[: len(op.result_rows(*op.split(_avals(operands))[1]))]
        is_aligned = self.chance(0.6)
        offsets = [
            0 if is_aligned else int(self.rng.integers(16)) * x.itemsize % 16
            for x in (*operands, *results)
        ]
        offsets += [0] * (len(outputs) - len(results))  # XLA always aligns the workspace.

        plan = extension.run(
            op.target,
            operand_types,
            result_types,
            attributes,
            bool(op.aliases()),
            next(self.cards),
            [np.array(x).ravel().view(np.uint8) for x in operands]
            + [x.reshape(-1).view(np.uint8) for x in outputs],
            offsets,
            next(self.wide_index),
            int(self.rng.integers(1, 4)),
            self.chance(0.5) or self.workspaces is not None,
        )
        self.last_kernel = plan["kernel"]
        if self.workspaces is not None:
            self.workspaces += outputs[len(results) :]
        self.reached |= {(name, plan["index_bits"]) for name in self._launched(plan)}
        return results

    def names(self, *groups):
        return {
            name for group in groups for name in KERNELS[group][self.platform == "cuda"].split()
        }

    def assert_reached(self, group, index_bits=(64,)):
        """Requires that each of a group's kernels ran, with each of these index widths."""
        assert self.reached >= set(itertools.product(self.names(group), index_bits))

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def length(self, most):
        """A log-uniform length up to about `most`, often on or beside a power of two."""
        exponent = self.rng.uniform(0, math.log2(max(most, 1)))
        if self.chance(0.5):
            return round(2**exponent)
        return max(2 ** round(exponent) + self.pick([-1, 0, 0, 1]), 1)

    def mask(self, shape):
        """All true, all false, of any density, or in stretches that may cover whole tiles."""
        density = self.pick([0, 0.001, 0.03, 0.3, 0.5, 0.5, 0.9, 0.999, 1])
        stretch, size = self.pick([1, 1, 1, 5, 300, 30_000]), math.prod(shape)
        flags = np.repeat(self.rng.random(size // stretch + 2) < density, stretch)
        return flags[self.rng.integers(stretch) :][:size].reshape(shape)

    def shape(self, rank, elements):
        cuts = np.sort(self.rng.random(rank))
        shape = [round(max(elements, 1) ** share) for share in np.diff(cuts / cuts[-1], prepend=0)]
        return tuple(2 ** round(math.log2(n)) if self.chance(0.25) else n for n in shape)
