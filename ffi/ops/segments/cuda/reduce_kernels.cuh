// The two kernels of a reduction. Each is compiled for every reducer, and so has a file of its own.

#pragma once

#include "cuda/stream.h"
#include "ops/segments/reduce_segments.h"

namespace baracuda::cuda {

void launch_staged_slices(const ReduceSegmentsPlan& plan, const Stream& stream);
void launch_wide_slices(const ReduceSegmentsPlan& plan, const Stream& stream);

}  // namespace baracuda::cuda
