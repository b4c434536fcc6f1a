// Reduces slices of many features that are not whole, aligned vectors. `R` is a reducer.
//
// A piece goes through shared memory, so that global memory is read in aligned vectors all the
// same, and each thread takes one feature from there.

#include "ops/segments/cuda/order.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/reduce_kernels.cuh"
#include "ops/segments/cuda/result_writer.cuh"

namespace baracuda::cuda {
namespace {

template <class R>
__global__ void __launch_bounds__(kPortionThreads, 6)
    reduce_staged_slices(const __grid_constant__ ReduceSegmentsPlan plan, const R reducer,
                         const ReductionLayout layout) {
  uint32_t number = blockIdx.x;
  const uint32_t part = plan.num_parts.take_digit(number);
  const Portion portion = find_portion(plan.partition, number);
  const Crossings crossings(plan, portion, part);
  if (portion.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, portion);
  __pipeline_commit();
  const Holes holes(layout.holes, portion, plan.order.is_given());
  const Strip strip(plan, portion, part);
  const auto column = start_terms<R>(plan, portion, strip, holes, layout.terms);
  finish_spans</*kLeft=*/1>();

  const auto walker = Walker::over_stage<R>(plan, portion.slots());
  ResultWriter<R, 1> writer(plan, reducer, portion, map, crossings, walker,
                            strip.first_feature + walker.lane, layout.fragments);
  finish_spans();
  writer.finish({walker.fold(reducer, column, holes, portion.begin,
                             [&](typename R::State state) { writer.close({state}); })});
}

}  // namespace

void launch_staged_slices(const ReduceSegmentsPlan& plan, const Stream& stream) {
  const ReductionLayout layout(plan, staged_slices_bytes(plan), sizeof(ResultItem));
  visit_reduction(plan.op, plan.dtype, [&]<class R>(const R& reducer) {
    stream.launch<reduce_staged_slices<R>, kPortionThreads>(plan.num_blocks, layout.end, plan,
                                                            reducer, layout);
  });
}

}  // namespace baracuda::cuda
