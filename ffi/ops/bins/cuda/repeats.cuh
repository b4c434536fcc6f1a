// Finds the lanes of a warp that repeat another's id, as long as those are few.
//
// Each lane sets its id's *mark* in shared memory, and is a *repeat* if that was set already. This
// costs less than a vote on each bit. Which of the lanes with one mark is no repeat may change from
// run to run. Their number does not, and each id that comes twice has a repeat.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

// For a batch of `kSteps` ids in each lane.
template <int kWarps, int kSteps>
class RepeatFinder {
 public:
  // Ids from `segments` on are never repeats.
  JB_DEVICE explicit RepeatFinder(uint32_t segments)
      : segments_(segments),
        is_crowded_(segments < kFewSegments),
        marks_(uniform(all_marks()[threadIdx.x / kWarpSize][0])) {}

  // Gives the repeats of each step, or false from the first batch on that has too many. The whole
  // warp has to call it.
  JB_DEVICE bool find(const uint32_t (&ids)[kSteps], uint32_t (&repeats)[kSteps]) {
    if (is_crowded_) return false;
    JB_UNROLL
    for (int k = 0; k < kSteps; ++k) marks_[k * kWarpSize + lane()] = 0;
    __syncwarp();
    JB_UNROLL
    for (int k = 0; k < kSteps; ++k) {
      const bool counts = ids[k] < segments_;
      const uint32_t mark = uint32_t{counts} << ids[k] % 32;
      const uint32_t word = counts ? ids[k] / 32 % kWarpSize : lane();
      repeats[k] = atomicOr(marks_ + k * kWarpSize + word, mark) & mark;
    }
    __syncwarp();
    int count = 0;
    JB_UNROLL
    for (uint32_t& lanes : repeats) count += __popc(lanes = __ballot_sync(kAllLanes, lanes));
    is_crowded_ = count > kFewRepeats * kSteps;
    return !is_crowded_;
  }

 private:
  static constexpr int kFewSegments = 256, kFewRepeats = 4;

  using Marks = uint32_t[kSteps][kWarpSize];

  JB_DEVICE static Marks* all_marks() {
    __shared__ Marks marks[kWarps];
    return marks;
  }

  const uint32_t segments_;
  bool is_crowded_;
  uint32_t* const marks_;
};

}  // namespace baracuda::cuda
