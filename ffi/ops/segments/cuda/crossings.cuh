// Completes the reduction of the segments that go on from one block's piece into the next.
//
// A segment belongs to the piece in which it starts. At each boundary between pieces, the one
// before stores its state of the segment that crosses, and so does the one after. A second kernel
// combines them in order.
//
//   pieces       | a a b b | b b b b | b c c d |
//   boundary               0         1
//   states of b   before[0]  after[0]  after[1]      b's result combines the three

#pragma once

#include "cuda/reduce.cuh"
#include "cuda/stream.h"
#include "ops/segments/cuda/slot_map.cuh"
#include "ops/segments/reduce_segments.h"

namespace baracuda::cuda {

// A block's part in the segments that enter and leave its piece. Its `SlotMap` has to be built.
class Crossings {
 public:
  JB_DEVICE Crossings(const ReduceSegmentsPlan& plan, const Portion& portion, uint32_t part)
      : plan_(plan), portion_(portion), part_(part) {}

  // The slices of the result that this block writes.
  JB_DEVICE int first_slice() const { return SlotMap::low().slice + 1; }
  JB_DEVICE int end_slice() const {
    return least(SlotMap::high().slice + !goes_on(), portion_.slices());
  }

  // The slots at the front that belong to an earlier piece's segment. They may reach past the
  // portion.
  JB_DEVICE int inherited() const { return most(SlotMap::low().end - portion_.begin, 0); }
  JB_DEVICE bool goes_on() const { return SlotMap::high().end > portion_.end; }

  template <class State>
  JB_DEVICE State* inherited_states() const {
    return reinterpret_cast<State*>(plan_.states_after) +
           (plan_.boundary_after(portion_) - 1) * plan_.features;
  }

  // Where the states of the last fragment go, or null if they are a whole segment's.
  template <class State>
  JB_DEVICE State* last_states() const {
    if (inherited() >= portion_.slots()) return inherited_states<State>();
    if (!goes_on()) return nullptr;
    return reinterpret_cast<State*>(plan_.states_before) +
           plan_.boundary_after(portion_) * plan_.features;
  }

  // Every block has to call this, idle or not. An idle one needs no map.
  JB_DEVICE void record() const {
    const Partition& partition = plan_.partition;
    if (thread_index() > 0 || part_ > 0 ||
        portion_.piece == partition.piece_of(portion_.chunk.end)) {
      return;
    }
    Crossing crossing = {};
    if (!portion_.is_idle() && goes_on() && SlotMap::high().begin >= portion_.begin) {
      crossing.segment = portion_.first_segment + SlotMap::high().slice;
      crossing.pieces = partition.by_piece_slots.divide(SlotMap::high().end - 1 - portion_.begin);
    }
    plan_.crossings[plan_.boundary_after(portion_)] = crossing;
  }

 private:
  const ReduceSegmentsPlan& plan_;
  const Portion& portion_;
  uint32_t part_;
};

inline constexpr int kCrossingThreads = 256;

// Each level of a block takes one boundary, and each lane one feature.
template <class R>
__global__ void __launch_bounds__(kCrossingThreads)
    reduce_crossings(const __grid_constant__ ReduceSegmentsPlan plan, Lanes<kCrossingThreads> lanes,
                     Divider num_parts, Divider boundaries_per_row) {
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
  const auto finish = [&](uint32_t boundary, int segment, State state) {
    const int64_t slice =
        int64_t{boundaries_per_row.divide(boundary)} * plan.partition.segments + segment;
    reinterpret_cast<typename R::Term*>(plan.result)[slice * plan.features + feature] =
        R::finish(state);
  };

  if (thread_index() == 0) num_long = 0;
  const uint32_t own = first_boundary + lanes.level();
  const Crossing crossing = own < plan.num_boundaries ? plan.crossings[own] : Crossing{};
  const bool is_long = crossing.pieces > kMaxPiecesAlone;
  if (has_feature && crossing.pieces > 0 && !is_long) {
    const State* after = states(plan.states_after, own);
    const State two = R::combine(*states(plan.states_before, own), *after);
    finish(own, crossing.segment,
           R::combine(two, reduce_column<R, 4>(after + plan.features, plan.features,
                                               crossing.pieces - 1)));
  }
  if (!__syncthreads_or(is_long)) return;

  if (is_long && lanes.lane() == 0) long_levels[atomicAdd(&num_long, 1)] = lanes.level();
  __syncthreads();
  for (int i = 0; i < num_long; ++i) {
    const uint32_t boundary = first_boundary + long_levels[i];
    const auto [segment, pieces] = plan.crossings[boundary];
    States<R, 1> after = identities<R, 1>();
    if (has_feature) {
      after[0] = lanes.reduce_level<R, kLongBatch>(states(plan.states_after, boundary),
                                                   plan.features, pieces);
    }
    lanes.combine_levels<R>(after);
    if (has_feature && lanes.level() == 0) {
      finish(boundary, segment, R::combine(*states(plan.states_before, boundary), after[0]));
    }
    __syncthreads();
  }
}

template <class R>
void launch_crossings(const ReduceSegmentsPlan& plan, const Stream& stream) {
  // More lanes would leave too few levels for a long segment.
  const auto lanes = Lanes<kCrossingThreads>::at_least(least(plan.features, 8));
  const int64_t parts = ceil_div(plan.features, lanes.count());
  stream.launch<reduce_crossings<R>, kCrossingThreads>(
      ceil_div(plan.num_boundaries, lanes.depth()) * parts, 0, plan, lanes, Divider(parts),
      Divider(plan.partition.num_pieces - 1));
}

}  // namespace baracuda::cuda
