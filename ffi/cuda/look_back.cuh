// How a tile of a long row learns what came before it, without a second pass over the keys.
//
// Each tile publishes its own progress as soon as it has it, and the row's once it knows that. A
// tile adds up its predecessors' back to the nearest one that knows the row's.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

// Tiles are handed out in the order in which blocks start, so none waits for one that has not.
JB_DEVICE uint32_t take_ticket(uint64_t* counter) {
  __shared__ uint32_t ticket;
  if (thread_index() == 0) ticket = atomicAdd(reinterpret_cast<uint32_t*>(counter), 1u);
  __syncthreads();
  return ticket;
}

// The word is all that the reader needs, so no fence orders it with other writes.
JB_DEVICE void publish(uint64_t* status, TileStatus::State state, Progress progress) {
  *static_cast<volatile uint64_t*>(status) = TileStatus::of(state, progress).word;
}

// The progress of the `predecessors` tiles whose statuses end just before `status`. One whole warp
// has to call it.
JB_DEVICE Progress look_back(const volatile uint64_t* status, int predecessors) {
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
        if (!seen[k].word) seen[k].word = back <= predecessors ? status[-back] : row_start;
      }
    };
    poll();
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      // Runs count back to the start of the row, and the tail to the nearest start of a run.
      uint32_t complete;
      for (;; poll()) {
        complete = __ballot_sync(kAllLanes, seen[k].state() == TileStatus::kOfRowSoFar);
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

}  // namespace baracuda::cuda
