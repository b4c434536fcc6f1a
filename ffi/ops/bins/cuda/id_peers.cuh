// Finds the lanes of a warp that have the same id.
//
// Among many segments few lanes do. Each then sets its id's *mark* in shared memory, and only the
// ids that were marked twice are compared. That costs less than a vote on each bit.

#pragma once

#include "cuda/peers.cuh"

namespace baracuda::cuda {

template <int kWarps, bool kHasMarks>
class IdPeers {
 public:
  // For up to 2,048 segments.
  JB_DEVICE explicit IdPeers(uint32_t segments)
      : segments_(segments),
        votes_(std::bit_width(segments - 1)),
        is_crowded_(segments < kFewSegments),
        marks_(kHasMarks ? uniform(all_marks()[threadIdx.x / kWarpSize]) : nullptr) {}

  // A lane whose id is out of range is no one's peer, and not its own. The whole warp has to call
  // it.
  JB_DEVICE uint32_t peers_of(uint32_t id) {
    const bool counts = id < segments_;
    if constexpr (kHasMarks) {
      if (!is_crowded_) return by_marks(id, counts);
    }
    return votes_.peers_of(id) & __ballot_sync(kAllLanes, counts) & -uint32_t{counts};
  }

 private:
  // A warp that once has more repeats goes over to votes.
  static constexpr int kFewSegments = 256, kFewRepeats = 6;

  using Marks = uint2[kWarpSize];

  JB_DEVICE static Marks* all_marks() {
    __shared__ Marks marks[kWarps];
    return marks;
  }

  JB_DEVICE uint32_t by_marks(uint32_t id, bool counts) {
    const uint32_t mark = counts ? 1u << id % 32 : 0;
    marks_[lane()] = {0, 0};
    __syncwarp();
    const uint32_t before =
        atomicOr(reinterpret_cast<uint32_t*>(marks_) + (counts ? id / 32 : lane()), mark);
    __syncwarp();
    uint32_t repeats = __ballot_sync(kAllLanes, before & mark), peers = uint32_t{counts} << lane();
    is_crowded_ = __popc(repeats) > kFewRepeats;
    while (repeats) {
      const bool is_same = __shfl_sync(kAllLanes, id, __ffs(repeats) - 1) == id;
      const uint32_t same = __ballot_sync(kAllLanes, is_same);
      if (is_same) peers = same;
      repeats &= ~same;
    }
    return peers;
  }

  uint32_t segments_;
  PeerFinder votes_;
  bool is_crowded_;
  uint2* marks_;
};

}  // namespace baracuda::cuda
