// Combines the states that the pieces of a crossing segment have left. `R` is a reducer.

#include "ops/segments/cuda/crossings.cuh"

#include "cuda/reduce.cuh"
#include "cuda/staging.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kCrossingThreads = 256;

// Each level of a block takes one boundary, and each lane one feature.
template <class R>
__global__ void __launch_bounds__(kCrossingThreads)
    reduce_crossings(const __grid_constant__ ReduceSegmentsPlan plan, const R reducer,
                     Lanes<kCrossingThreads> lanes, Divider num_parts, Divider boundaries_per_row) {
  using State = typename R::State;
  // A segment over more pieces than this is combined by the whole block.
  constexpr int kMaxPiecesAlone = 16;
  // Few blocks have such a segment, so they need many loads in flight.
  constexpr int kLongBatch = 64 / sizeof(State);
  __shared__ uint8_t long_levels[kCrossingThreads];
  __shared__ int num_long;

  uint32_t number = blockIdx.x;
  const int64_t feature = (int64_t{num_parts.take_digit(number)} << lanes.shift) + lanes.lane();
  const bool has_feature = feature < plan.features;
  const uint32_t first_boundary = number * lanes.depth();
  const auto states = [&](const std::byte* all, uint32_t boundary) {
    return reinterpret_cast<const State*>(all) + boundary * plan.features + feature;
  };
  const auto finish = [&](uint32_t boundary, const Crossing& crossing, State state) {
    using Result = typename R::Result;
    const int64_t row = boundaries_per_row.divide(boundary);
    const int64_t slice = row * plan.partition.segments + crossing.segment;
    const int terms = plan.terms_of(slice, crossing.length);
    reinterpret_cast<Result*>(plan.result)[slice * plan.features + feature] =
        terms > 0 ? plan.finish(reducer, state, terms, row) : plan.fill_of<Result>(row, feature);
  };

  if (thread_index() == 0) num_long = 0;
  const uint32_t own = first_boundary + lanes.level();
  const bool is_inside = own < plan.num_boundaries();
  const Crossing crossing = is_inside ? plan.crossings[own] : Crossing{};
  const State* after = states(plan.states_after, own);
  // They may not have been written, so they are only asked for until the crossing is known.
  if (is_inside && has_feature) {
    prefetch_sector(states(plan.states_before, own));
    prefetch_sector(after);
  }
  const bool is_long = crossing.pieces > kMaxPiecesAlone;
  if (has_feature && crossing.pieces > 0 && !is_long) {
    const State two = R::combine(*states(plan.states_before, own), *after);
    finish(own, crossing,
           R::combine(two, reduce_column<R, 4>(after + plan.features, plan.features,
                                               crossing.pieces - 1)));
  }
  if (!__syncthreads_or(is_long)) return;

  if (is_long && lanes.lane() == 0) long_levels[atomicAdd(&num_long, 1)] = lanes.level();
  __syncthreads();
  for (int i = 0; i < num_long; ++i) {
    const uint32_t boundary = first_boundary + long_levels[i];
    const Crossing long_one = plan.crossings[boundary];
    States<R, 1> rest = identities<R, 1>();
    if (has_feature) {
      rest[0] = lanes.reduce_level<R, kLongBatch>(states(plan.states_after, boundary),
                                                  plan.features, long_one.pieces);
    }
    lanes.combine_levels<R>(rest);
    if (has_feature && lanes.level() == 0) {
      finish(boundary, long_one, R::combine(*states(plan.states_before, boundary), rest[0]));
    }
    __syncthreads();
  }
}

}  // namespace

void launch_crossings(const ReduceSegmentsPlan& plan, const Stream& stream) {
  // More lanes would leave too few levels for a long segment.
  const auto lanes = Lanes<kCrossingThreads>::at_least(least(plan.features, 8));
  const int64_t parts = ceil_div(plan.features, lanes.count());
  visit_reduction(plan.op, plan.dtype, [&]<class R>(const R& reducer) {
    stream.launch<reduce_crossings<R>, kCrossingThreads>(
        ceil_div(plan.num_boundaries(), lanes.depth()) * parts, 0, plan, reducer, lanes,
        Divider(parts), Divider(plan.partition.num_pieces - 1));
  });
}

}  // namespace baracuda::cuda
