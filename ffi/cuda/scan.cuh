// Prefix sums across a block.

#pragma once

#include <cub/block/block_scan.cuh>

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
  using BlockScan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename BlockScan::TempStorage storage;
  Scanned scanned;
  BlockScan(storage).ExclusiveScan(value, scanned.before, 0u, combine, scanned.total);
  return scanned;
}

struct Add {
  JB_DEVICE uint32_t operator()(uint32_t a, uint32_t b) const { return a + b; }
};

}  // namespace baracuda::cuda
