// The three kernels of a reduction. Each is compiled for every reducer, and so has a file of its own.

#pragma once

#include "cuda/stream.h"
#include "ops/segments/cuda/holes.cuh"
#include "ops/segments/reduce_segments.h"

namespace baracuda::cuda {

// Where a block keeps what in its dynamic shared memory, after the map.
struct ReductionLayout {
  int holes, terms, fragments, end;

  ReductionLayout(const ReduceSegmentsPlan& plan, int term_bytes, int bytes_per_fragment)
      : holes(SlotMap::shared_bytes(plan.partition)),
        terms(holes + (plan.order.is_given() ? Holes::shared_bytes(plan.partition) : 0)),
        fragments(terms + term_bytes),
        end(fragments + plan.partition.max_fragments() * bytes_per_fragment) {}
};

void launch_narrow_slices(const ReduceSegmentsPlan& plan, const Stream& stream);
void launch_staged_slices(const ReduceSegmentsPlan& plan, const Stream& stream);
void launch_wide_slices(const ReduceSegmentsPlan& plan, const Stream& stream);

}  // namespace baracuda::cuda
