// The reduction of each segment on CUDA, in three steps: find where the chunks of counts start,
// reduce each piece, and complete the segments that cross from piece to piece.

#include "ops/segments/cuda/crossings.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/reduce_kernels.cuh"

namespace baracuda::cuda {

void run(const ReduceSegmentsPlan& plan, const Stream& stream) {
  tabulate_chunks(plan.partition, stream);
  switch (plan.kernel) {
    case ReduceSegmentsPlan::Kernel::kStagedSlices:
      launch_staged_slices(plan, stream);
      break;
    case ReduceSegmentsPlan::Kernel::kWideSlices:
      launch_wide_slices(plan, stream);
      break;
    default:
      no_such_kernel();
  }
  launch_crossings(plan, stream);
}

}  // namespace baracuda::cuda
