// The runs of repeat_interleave's gradient that go on from one block's piece into the next.
//
// A run belongs to the piece in which it starts. Each piece stores its part of the run's sums, and
// a second kernel adds the parts in order.

#pragma once

#include "cuda/sums.cuh"
#include "ops/segments/cuda/slot_map.cuh"

namespace baracuda::cuda {

// What a block has to do about them. The map has to be built.
class Crossings {
 public:
  JB_DEVICE Crossings(const SumSegmentsPlan& plan, const Share& share, uint32_t part)
      : plan_(plan), share_(share), part_(part) {}

  // The slices whose sums this block writes to the result.
  JB_DEVICE int first_slice() const { return SlotMap::low().slice + 1; }
  JB_DEVICE int end_slice() const {
    return least(SlotMap::high().slice + !goes_on(), share_.slices());
  }

  // The slots at the front that belong to an earlier piece's run. They may reach past the share.
  JB_DEVICE int inherited() const { return most(SlotMap::low().end - share_.begin, 0); }
  JB_DEVICE bool goes_on() const { return SlotMap::high().end > share_.end; }

  template <class Sum>
  JB_DEVICE Sum* inherited_sums() const {
    return reinterpret_cast<Sum*>(plan_.sums_after) +
           (plan_.boundary_after(share_) - 1) * plan_.features;
  }

  // Where the sums of the last segment go, or null if they are a whole run's.
  template <class Sum>
  JB_DEVICE Sum* last_sums() const {
    if (inherited() >= share_.slots()) return inherited_sums<Sum>();
    if (!goes_on()) return nullptr;
    return reinterpret_cast<Sum*>(plan_.sums_before) +
           plan_.boundary_after(share_) * plan_.features;
  }

  // Every block has to call this, idle or not. An idle one needs no map.
  JB_DEVICE void record() const {
    const Partition& partition = plan_.partition;
    if (thread_index() > 0 || part_ > 0 || share_.piece == partition.piece_of(share_.chunk.end)) {
      return;
    }
    Crossing crossing = {};
    if (!share_.is_idle() && goes_on() && SlotMap::high().begin >= share_.begin) {
      crossing.run = share_.first_run + SlotMap::high().slice;
      crossing.pieces = partition.by_piece_slots.divide(SlotMap::high().end - 1 - share_.begin);
    }
    plan_.crossings[plan_.boundary_after(share_)] = crossing;
  }

 private:
  const SumSegmentsPlan& plan_;
  const Share& share_;
  uint32_t part_;
};

inline constexpr int kCrossingThreads = 256;

// Each level of a block takes one boundary, and each lane one feature.
template <class T>
__global__ void __launch_bounds__(kCrossingThreads)
    sum_crossings(const __grid_constant__ SumSegmentsPlan plan, Lanes<kCrossingThreads> lanes,
                  Divider num_parts, Divider boundaries_per_row) {
  using Sum = Accumulator<T>;
  // A run over more pieces than this is added by the whole block.
  constexpr int kMaxPiecesAlone = 16;
  // Few blocks have such a run, so they need many loads in flight.
  constexpr int kLongBatch = 64 / sizeof(Sum);
  __shared__ uint8_t long_levels[kCrossingThreads];
  __shared__ int num_long;

  uint32_t number = blockIdx.x;
  const int64_t feature = (int64_t{num_parts.take_digit(number)} << lanes.shift) + lanes.lane();
  const bool has_feature = feature < plan.features;
  const uint32_t first_boundary = number * lanes.depth();
  const auto sums = [&](const std::byte* all, uint32_t boundary) {
    return reinterpret_cast<const Sum*>(all) + boundary * plan.features + feature;
  };
  const auto finish = [&](uint32_t boundary, int run, Sum sum) {
    const int64_t slice = int64_t{boundaries_per_row.divide(boundary)} * plan.partition.runs + run;
    reinterpret_cast<T*>(plan.result)[slice * plan.features + feature] = from_accumulator<T>(sum);
  };

  if (thread_index() == 0) num_long = 0;
  const uint32_t own = first_boundary + lanes.level();
  const Crossing crossing = own < plan.num_boundaries ? plan.crossings[own] : Crossing{};
  const bool is_long = crossing.pieces > kMaxPiecesAlone;
  if (has_feature && crossing.pieces > 0 && !is_long) {
    const Sum* after = sums(plan.sums_after, own);
    const Sum two = *sums(plan.sums_before, own) + *after;
    finish(own, crossing.run,
           two + sum_column<4>(after + plan.features, plan.features, crossing.pieces - 1));
  }
  if (!__syncthreads_or(is_long)) return;

  if (is_long && lanes.lane() == 0) long_levels[atomicAdd(&num_long, 1)] = lanes.level();
  __syncthreads();
  for (int i = 0; i < num_long; ++i) {
    const uint32_t boundary = first_boundary + long_levels[i];
    const auto [run, pieces] = plan.crossings[boundary];
    Pack<Sum, 1> after = {};
    if (has_feature) {
      after[0] =
          lanes.sum_level<kLongBatch>(sums(plan.sums_after, boundary), plan.features, pieces);
    }
    lanes.add_levels(after);
    if (has_feature && lanes.level() == 0) {
      finish(boundary, run, *sums(plan.sums_before, boundary) + after[0]);
    }
    __syncthreads();
  }
}

template <class T>
void launch_crossings(const SumSegmentsPlan& plan, cudaStream_t stream) {
  // More lanes would leave too few levels for a long run.
  const auto lanes = Lanes<kCrossingThreads>::at_least(least(plan.features, 8));
  const int64_t parts = ceil_div(plan.features, lanes.count());
  launch<kCrossingThreads>(sum_crossings<T>, ceil_div(plan.num_boundaries, lanes.depth()) * parts,
                           0, stream, plan, lanes, Divider(parts),
                           Divider(plan.partition.num_pieces - 1));
}

}  // namespace baracuda::cuda
