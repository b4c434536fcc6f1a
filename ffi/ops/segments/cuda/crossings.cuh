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

  // Where the states of the first fragment go, or null if they are a whole segment's.
  template <class State>
  JB_DEVICE State* first_states() const {
    if (inherited() == 0) return nullptr;
    return reinterpret_cast<State*>(plan_.states_after) +
           (plan_.boundary_after(portion_) - 1) * plan_.features;
  }

  // And those of the last.
  template <class State>
  JB_DEVICE State* last_states() const {
    if (inherited() >= portion_.slots()) return first_states<State>();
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
      crossing.length = SlotMap::high().end - SlotMap::high().begin;
      crossing.pieces = partition.by_piece_slots.divide(SlotMap::high().end - 1 - portion_.begin);
    }
    plan_.crossings[plan_.boundary_after(portion_)] = crossing;
  }

 private:
  const ReduceSegmentsPlan& plan_;
  const Portion& portion_;
  uint32_t part_;
};

// The second kernel.
void launch_crossings(const ReduceSegmentsPlan& plan, const Stream& stream);

}  // namespace baracuda::cuda
