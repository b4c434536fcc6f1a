// Plans the reduction of each segment. Their sum is also repeat_interleave's gradient.

#pragma once

#include "ops/segments/slices.h"

namespace baracuda {

// The segment that goes on past the end of a piece.
struct Crossing {
  int segment, length;
  // The further pieces that it reaches, or 0 if it started before this piece or there is none.
  int pieces;
};

// The features that a CUDA thread loads at once. More than eight states for each would spill.
constexpr int wide_vector_size(int width) { return least(kVectorBytes / width, 8); }

struct ReduceSegmentsPlan : SlicesPlan {
  enum class Kernel { kNone, kStagedSlices, kWideSlices, kElements, kSlices };
  static constexpr std::string_view kKernelNames[] = {
      "none", "reduce_staged_slices", "reduce_wide_slices", "reduce_elements", "reduce_slices"};

  Kernel kernel;
  Reduction op;
  int cell_bytes;
  // The slices in a row of the source. Without an order, that is the partition's size.
  int axis_length;
  // If it is given, the place in its row of the slice that each slot stands for, as int32.
  Integers order;
  // The reducer's neutral term, over and over. It stands in for a place outside the axis.
  Vector neutral;
  // If not null, the number of terms of each segment. With an order, a mean, a place and a fill
  // value need it.
  const int32_t* lengths;
  // For a segment of no terms. Without data it is zero.
  Fill fill;

  // On CUDA, a segment that crosses from piece to piece is completed in a second pass. These have
  // an entry for each boundary between pieces, the states one for each feature too.
  Crossing* crossings;
  std::byte* states_before;
  std::byte* states_after;

  // On CUDA, the shared memory that a staged element needs for a cell that does not fit in its
  // place.
  int bytes_beside_term() const {
    return cell_bytes > width * least<int64_t>(features, 2) ? cell_bytes : 0;
  }

  // The place of a slot's slice in its row, or -1 if the order names none. It needs an order.
  JB_INLINE int place_of(int64_t row, int slot) const {
    const auto* places = reinterpret_cast<const uint32_t*>(order.data);
    const uint32_t place = places[(order.shared ? 0 : row * partition.size) + slot];
    return place < uint32_t(axis_length) ? static_cast<int>(place) : -1;
  }

  // `segment` counts through all rows.
  JB_INLINE int terms_of(int64_t segment, int slots) const {
    return lengths ? lengths[segment] : slots;
  }

  template <class Result>
  JB_INLINE Result fill_of(int64_t row, int64_t feature) const {
    if (!fill.data) return {};
    const bool is_imaginary = fill.width > int{sizeof(Result)} && feature % 2;
    return reinterpret_cast<const Result*>(fill.of_row(row))[is_imaginary];
  }

  // The result of some terms. `origin` is the place that `lift` got for the row's first slot.
  template <class R>
  JB_INLINE typename R::Result finish(const R& reducer, typename R::State state, int terms,
                                      [[maybe_unused]] int64_t row,
                                      [[maybe_unused]] int origin = 0) const {
    const typename R::Result finished = reducer.finish(state, terms);
    if constexpr (GivesPlace<R>) {
      if (!order.is_given()) return finished - origin;
      // A neutral term wins only where all tie, and then the first real one is wanted.
      for (uint32_t slot = finished - origin; slot < uint32_t(partition.size); ++slot) {
        if (const int place = place_of(row, slot); place >= 0) return place;
      }
      return axis_length;
    } else {
      return finished;
    }
  }
};

// cotangent, counts -> result, workspace, with the attribute `features`.
Planned<ReduceSegmentsPlan> plan_sum_segments(const Call& call);

// x, counts, [starts], [order], [lengths], fill_value -> result, workspace, with the attributes
// `features`, `op`, `starts`, `order` and `lengths`. The last three say whether those are given.
Planned<ReduceSegmentsPlan> plan_segment_reduce(const Call& call);

// These choose the kernel, cut the partition and take its workspace, for a result that is not
// empty.
void tune_for_cpu(ReduceSegmentsPlan& plan, Workspace& workspace);
void tune_for_cuda(ReduceSegmentsPlan& plan, Workspace& workspace);

namespace cpu {
void run(const ReduceSegmentsPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const ReduceSegmentsPlan& plan, const Stream& stream);
}

}  // namespace baracuda
