// Reduces slices that are narrow or not aligned. `R` is a reducer.
//
// A piece goes through shared memory, so that global memory is read in aligned vectors. The threads
// of a warp close their segments at different slots, where each only leaves a cell. The block then
// finishes those together, and writes consecutive results.

#include "ops/segments/cuda/crossings.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/reduce_kernels.cuh"
#include "ops/segments/cuda/staged_terms.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kPortionThreads;

// Writes one feature of the results of every `step`th slice, from `slice` to `end`.
template <class R, class Terms>
JB_DEVICE void write_results(const ReduceSegmentsPlan& plan, const R& reducer,
                             const Portion& portion, const SlotMap& map, const Terms& terms,
                             int64_t feature, typename R::Result* result, int64_t stride, int slice,
                             int end, int step) {
  using Result = typename R::Result;
  const auto result_of = [&](int slice, SlotMap::Extent extent, int count) {
    const auto cell = terms.get(most(extent.end - 1, 0), extent.slots());
    if constexpr (HasCell<R>) {
      const int row = plan.partition.by_segments.divide(slice);
      return plan.finish(reducer, R::restore(cell, portion.begin), count, portion.row + row,
                         row * plan.partition.size);
    } else {
      return cell;
    }
  };

  // The usual call has one fill value, and the map has each segment's number of terms.
  if (!plan.lengths && !(GivesPlace<R> && plan.order.is_given()) && plan.fill.row_stride == 0) {
    constexpr int kBatch = 4;
    const auto fill = bit_cast<Bits<sizeof(Result)>>(plan.fill_of<Result>(0, feature));
    const auto bits_of = [&](int slice) {
      const SlotMap::Extent extent = map.extent(slice);
      const Result found = result_of(slice, extent, most(extent.slots(), 1));
      return extent.begin == extent.end ? fill : bit_cast<Bits<sizeof(Result)>>(found);
    };
    JB_NO_UNROLL
    for (; slice + (kBatch - 1) * step < end; slice += kBatch * step) {
      Bits<sizeof(Result)> batch[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) batch[k] = bits_of(slice + k * step);
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k, result += stride) store(result, batch[k]);
    }
    JB_NO_UNROLL
    for (; slice < end; slice += step, result += stride) store(result, bits_of(slice));
    return;
  }
  const int64_t first_segment = portion.row * plan.partition.segments + portion.first_segment;
  JB_NO_UNROLL
  for (; slice < end; slice += step, result += stride) {
    const SlotMap::Extent extent = map.extent(slice);
    const int count = least(plan.terms_of(first_segment + slice, extent.slots()), extent.slots());
    const int64_t row = portion.row + plan.partition.by_segments.divide(slice);
    *result = count > 0 ? result_of(slice, extent, count) : plan.fill_of<Result>(row, feature);
  }
}

template <class R, bool kOneFeature>
JB_DEVICE void reduce_portion(const ReduceSegmentsPlan& plan, const R& reducer,
                              const Portion& portion, uint32_t part, int stage_offset) {
  using State = typename R::State;
  using Result = typename R::Result;
  const Crossings crossings(plan, portion, part);
  if (portion.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, portion);
  __pipeline_commit();

  const Strip strip(plan, portion, part);
  using Terms = std::conditional_t<kOneFeature, PackedTerms<R>, StridedTerms<R>>;
  const Terms terms(plan, reducer, portion, strip, stage_offset);
  const Walker walker(plan, portion.slots(), Terms::kUnit, terms.lead(), kOneFeature);
  finish_spans</*kLeft=*/1>();
  map.build();
  crossings.record();
  const int64_t features = kOneFeature ? 1 : plan.features;
  Result* const results =
      reinterpret_cast<Result*>(plan.result) + strip.first_feature +
      (portion.row * plan.partition.segments + portion.first_segment) * features;
  if (!kOneFeature && plan.num_parts.divisor > 1) {
    // Each slice's part starts in a sector that another block writes too. Writing part of a
    // sector is slow unless the cache has it.
    JB_NO_UNROLL
    for (int i = crossings.first_slice() + thread_index(); i < crossings.end_slice();
         i += kThreads) {
      prefetch_sector(results + i * features);
    }
  }
  finish_spans();

  const int head_last = map.next_start(walker.first, walker.end) - 1;
  const bool head_closes = head_last < walker.end;
  const Folded<State> folded = terms.fold(walker.first, walker.end, head_last);
  States<R, 1> open = {map.starts_from(walker.end) & 1 ? R::identity() : folded.last};
  const State carried = walker.carry<R>(open, head_closes)[0];
  const int lane = walker.lane;
  const int64_t feature = strip.first_feature + lane;
  const bool has_feature = kOneFeature || lane < strip.lanes;
  const auto complete = [&](State state, int last_slot, State* partial) {
    if (partial) partial[feature] = state;
    terms.put(last_slot, state);
  };
  if (has_feature && head_closes) {
    complete(R::combine(carried, folded.head), head_last,
             walker.first < crossings.inherited() ? crossings.first_states<State>() : nullptr);
  }
  if (has_feature && walker.is_last()) {
    complete(open[0], walker.slots - 1, crossings.last_states<State>());
  }
  __syncthreads();

  const int groups = walker.groups;
  int slice = crossings.first_slice();
  slice +=
      kOneFeature ? (walker.group - warp_skew(results + slice)) & (kThreads - 1) : walker.group;
  if (walker.group >= groups || !has_feature || slice >= crossings.end_slice()) return;
  write_results(plan, reducer, portion, map, terms, feature, results + slice * features + lane,
                groups * features, slice, crossings.end_slice(), groups);
}

template <class R, bool kOneFeature>
__global__ void __launch_bounds__(kThreads, 7)
    reduce_staged_slices(const __grid_constant__ ReduceSegmentsPlan plan, const R reducer,
                         int stage_offset) {
  uint32_t number = blockIdx.x;
  const uint32_t part = kOneFeature ? 0 : plan.num_parts.take_digit(number);
  for_each_portion(plan.partition, number, [&](const Portion& portion) {
    reduce_portion<R, kOneFeature>(plan, reducer, portion, part, stage_offset);
  });
}

}  // namespace

void launch_staged_slices(const ReduceSegmentsPlan& plan, const Stream& stream) {
  const int map_bytes = SlotMap::shared_bytes(plan.partition);
  visit_reduction(plan.op, plan.dtype, [&]<class R>(const R& reducer) {
    visit_flag(plan.features == 1, [&]<bool kOneFeature>(std::bool_constant<kOneFeature>) {
      stream.launch<reduce_staged_slices<R, kOneFeature>, kThreads>(
          plan.num_blocks, map_bytes + staged_terms_bytes(plan), plan, reducer, map_bytes);
    });
  });
}

}  // namespace baracuda::cuda
