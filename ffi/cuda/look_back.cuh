// How a tile of a long row learns what came before it, without a second pass over the keys.
//
// Each tile publishes its own progress as soon as it has it, and the row's once it knows that. A
// tile adds up its predecessors' back to the nearest one that knows the row's. Hundreds of tiles
// are in flight, so the whole block looks back, at one tile for each thread.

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

// The progress of the `predecessors` tiles whose statuses end just before `status`.
JB_DEVICE Progress look_back(const uint64_t* status, int predecessors) {
  __shared__ TileStatus of_warp[kWarps];
  const int lane = thread_index() % kWarpSize;
  Progress after = {0, 0};
  for (int distance = 1 + thread_index();; distance += kThreads) {
    TileStatus seen = TileStatus::of(TileStatus::kOfRowSoFar, {0, 0});
    if (distance <= predecessors) {
      while (!(seen.word = *static_cast<const volatile uint64_t*>(status - distance))) {
      }
    }

    // Runs count back to the start of the row, and the tail to the nearest start of a run.
    const Progress progress = seen.progress();
    const uint32_t complete = __ballot_sync(kAllLanes, seen.state() == TileStatus::kOfRowSoFar);
    const uint32_t with_runs = __ballot_sync(kAllLanes, progress.runs > 0);
    const uint32_t nearer = (1u << lane) - 1;
    const Progress sum = {
        __reduce_add_sync(kAllLanes, complete & nearer ? 0 : progress.runs),
        __reduce_add_sync(kAllLanes, (complete | with_runs) & nearer ? 0 : progress.tail)};
    if (lane == 0) {
      of_warp[thread_index() / kWarpSize] =
          TileStatus::of(complete ? TileStatus::kOfRowSoFar : TileStatus::kOfTile, sum);
    }
    __syncthreads();
    for (const TileStatus earlier : of_warp) {
      after = earlier.progress().then(after);
      if (earlier.state() == TileStatus::kOfRowSoFar) return after;
    }
    __syncthreads();
  }
}

}  // namespace baracuda::cuda
