// Prefix sums across a block.
//
// `cub::BlockScan` makes the same steps, but its headers would add seconds to most CUDA sources.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

struct Scanned {
  uint32_t before;
  uint32_t total;
};

// Combines the threads' values in order; zero has to be neutral. It includes a barrier, and needs
// another before it is called again with the same type of `combine`.
template <int kThreads, class Combine>
JB_DEVICE Scanned scan(uint32_t value, Combine combine) {
  static_assert(kThreads % kWarpSize == 0);
  constexpr int kWarps = kThreads / kWarpSize;
  alignas(16) __shared__ uint32_t warp_totals[kWarps];
  const int lane = thread_index() % kWarpSize, warp = thread_index() / kWarpSize;
  JB_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    // All lanes combine, since a branch around that would cost more.
    const uint32_t combined = combine(__shfl_up_sync(kAllLanes, value, distance), value);
    value = lane >= distance ? combined : value;
  }
  const uint32_t before_in_warp = __shfl_up_sync(kAllLanes, value, 1);
  if (lane == kWarpSize - 1) warp_totals[warp] = value;
  __syncthreads();

  Scanned scanned = {0, warp_totals[0]};
  JB_UNROLL
  for (int other = 1; other < kWarps; ++other) {
    if (other == warp) scanned.before = scanned.total;
    scanned.total = combine(scanned.total, warp_totals[other]);
  }
  scanned.before = combine(scanned.before, lane > 0 ? before_in_warp : 0);
  return scanned;
}

// The same for several sums at once, in fewer instructions.
template <int kThreads, int kCount>
JB_DEVICE void scan_sums(const uint32_t (&values)[kCount], Scanned (&scanned)[kCount]) {
  constexpr int kWarps = kThreads / kWarpSize;
  __shared__ uint32_t warp_totals[kCount][kWarps];
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  JB_UNROLL
  for (int i = 0; i < kCount; ++i) {
    uint32_t sum = values[i];
    JB_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const uint32_t earlier = __shfl_up_sync(kAllLanes, sum, distance);
      sum += lane >= distance ? earlier : 0;
    }
    if (lane == kWarpSize - 1) warp_totals[i][warp] = sum;
    scanned[i].before = sum - values[i];
  }
  __syncthreads();
  JB_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const uint32_t total = lane < kWarps ? warp_totals[i][lane] : 0;
    scanned[i].before += __reduce_add_sync(kAllLanes, lane < warp ? total : 0);
    scanned[i].total = __reduce_add_sync(kAllLanes, total);
  }
}

template <int kThreads>
JB_DEVICE Scanned scan_sum(uint32_t value) {
  Scanned scanned[1];
  scan_sums<kThreads>({value}, scanned);
  return scanned[0];
}

}  // namespace baracuda::cuda
