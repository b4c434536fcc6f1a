// Reduces slices of a few features. `R` is a reducer.
//
// A piece goes through shared memory, so that global memory is read in aligned vectors. The threads
// of a warp close their segments at different slots, where each only stores a state. The block then
// finishes those together, and writes consecutive results.

#include "ops/segments/cuda/crossings.cuh"
#include "ops/segments/cuda/order.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/reduce_kernels.cuh"
#include "ops/segments/cuda/walker.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kPortionThreads;

template <class R>
JB_DEVICE void reduce_portion(const ReduceSegmentsPlan& plan, const R& reducer,
                              const ReductionLayout& layout, const Portion& portion) {
  using State = typename R::State;
  using Result = typename R::Result;
  const Crossings crossings(plan, portion, 0);
  if (portion.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, portion);
  __pipeline_commit();
  const Holes holes(layout.holes, portion, plan.order.is_given());
  const auto column = start_terms<R>(plan, portion, Strip(plan, portion, 0), holes, layout.terms);
  finish_spans</*kLeft=*/1>();
  map.build();
  crossings.record();
  map.rank_fragments();
  finish_spans();

  const auto walker = Walker::over_stage<R>(plan, portion.slots());
  State* cells = reinterpret_cast<State*>(dynamic_shared() + layout.fragments);
  walker.fold_into(cells, reducer, column, holes, portion.begin);
  const auto state_at = [&](int slot) {
    return cells[map.rank_at(slot) * walker.lanes + walker.lane];
  };
  if (walker.group == 0) {
    if (State* partial = crossings.first_states<State>()) partial[walker.lane] = state_at(0);
    if (State* partial = crossings.goes_on() ? crossings.last_states<State>() : nullptr) {
      partial[walker.lane] = state_at(walker.slots - 1);
    }
  }

  const int64_t first_segment = portion.row * plan.partition.segments + portion.first_segment;
  Result* const result =
      reinterpret_cast<Result*>(plan.result) + first_segment * walker.lanes + walker.lane;
  const int first = crossings.first_slice();
  const int end = walker.group < walker.groups ? crossings.end_slice() : 0;
  const int place = walker.lanes == 1 ? (walker.group - warp_skew(result + first)) & (kThreads - 1)
                                      : walker.group;
  const Result common_fill = plan.fill_of<Result>(portion.row, walker.lane);
  const bool fills_differ = plan.fill.row_stride > 0 && portion.rows > 1;
#pragma unroll 2
  for (int slice = first + place; slice < end; slice += walker.groups) {
    const SlotMap::Extent extent = map.extent(slice);
    const int terms = plan.terms_of(first_segment + slice, extent.slots());
    const auto row = [&] { return plan.partition.by_segments.divide(slice); };
    Result value = common_fill;
    if (least(terms, extent.slots()) > 0) {
      value = plan.finish(reducer, state_at(extent.begin), terms, portion.row + row(),
                          row() * plan.partition.size);
    } else if (fills_differ) {
      value = plan.fill_of<Result>(portion.row + row(), walker.lane);
    }
    result[slice * walker.lanes] = value;
  }
}

template <class R>
__global__ void __launch_bounds__(kThreads, 6)
    reduce_narrow_slices(const __grid_constant__ ReduceSegmentsPlan plan, const R reducer,
                         const ReductionLayout layout) {
  for_each_portion(plan.partition, blockIdx.x,
                   [&](const Portion& portion) { reduce_portion(plan, reducer, layout, portion); });
}

}  // namespace

void launch_narrow_slices(const ReduceSegmentsPlan& plan, const Stream& stream) {
  const ReductionLayout layout(plan, staged_slices_bytes(plan), plan.lanes * plan.state_bytes);
  visit_reduction(plan.op, plan.dtype, [&]<class R>(const R& reducer) {
    stream.launch<reduce_narrow_slices<R>, kThreads>(plan.num_blocks, layout.end, plan, reducer,
                                                     layout);
  });
}

}  // namespace baracuda::cuda
