// How a tile of a long row learns what came before it, without a second pass over the keys. This is
// the decoupled look-back of Merrill and Garland's single-pass scan.
//
// A tile needs the `Progress` before it: how many runs have started, and how long the last one is
// so far. Each tile publishes its own progress as soon as it has it, and the whole row's once it
// knows that. A tile adds up its predecessors' back to the nearest one that knows the row's.
//
//   status   | row | row | own | own | own |  ?  |
//                   \_____________________/   ^ the tile that looks back

#pragma once

#include "base/encoding.h"
#include "cuda/relaxed.cuh"

namespace baracuda::cuda {

// Tiles are handed out in the order in which blocks start, so none waits for one that has not.
JB_DEVICE uint32_t take_ticket(uint64_t* counter) {
  __shared__ uint32_t ticket;
  if (thread_index() == 0) ticket = atomicAdd(reinterpret_cast<unsigned long long*>(counter), 1);
  __syncthreads();
  return ticket;
}

// A status is all that its reader needs, so no access to one has to be ordered with any other.
JB_DEVICE void publish(uint64_t* status, TileStatus::Scope scope, Progress progress) {
  store_relaxed(status, TileStatus::of(scope, progress).word);
}

// The progress of the `predecessors` tiles whose statuses end just before `status`. One whole warp
// has to call it.
JB_DEVICE Progress look_back(uint64_t* status, int predecessors) {
  // Hundreds of tiles are in flight, and a round trip to their statuses is slow.
  constexpr int kBatch = 4;
  constexpr int kPauseNanoseconds = 100;
  const int lane = thread_index() % kWarpSize;
  const uint32_t nearer = (1u << lane) - 1;
  const uint64_t row_start = TileStatus::of(TileStatus::kOfRowSoFar, {0, 0}).word;
  Progress after = {0, 0};
  for (int distance = 1 + lane;; distance += kBatch * kWarpSize) {
    TileStatus seen[kBatch] = {};
    // Polling is kept to the few words that are missing: it slows all traffic to their cache slice.
    const auto poll = [&] {
      JB_UNROLL
      for (int k = 0, back = distance; k < kBatch; ++k, back += kWarpSize) {
        if (seen[k].word) continue;
        seen[k].word = back <= predecessors ? load_relaxed(&status[-back]) : row_start;
      }
    };
    poll();
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      // Runs count back to the start of the row, and the tail to the nearest start of a run.
      uint32_t complete;
      for (;; poll()) {
        complete = __ballot_sync(kAllLanes, seen[k].scope() == TileStatus::kOfRowSoFar);
        if (!__any_sync(kAllLanes, !seen[k].word && !(complete & nearer))) break;
        __nanosleep(kPauseNanoseconds);
      }
      const Progress progress = complete & nearer ? Progress{0, 0} : seen[k].progress();
      const bool in_tail = !(__ballot_sync(kAllLanes, progress.runs > 0) & nearer);
      after = Progress{__reduce_add_sync(kAllLanes, progress.runs),
                       __reduce_add_sync(kAllLanes, in_tail ? progress.tail : 0)}
                  .then(after);
      if (complete) return after;
    }
  }
}

// Looks back, and publishes the row's progress with the tile's `own`. One whole warp has to call
// it.
JB_DEVICE Progress pass_on(uint64_t* status, int predecessors, Progress own) {
  const Progress earlier = look_back(status, predecessors);
  if (lane() == 0) publish(status, TileStatus::kOfRowSoFar, earlier.then(own));
  return earlier;
}

}  // namespace baracuda::cuda
