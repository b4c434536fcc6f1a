// How a tile of a split learns where its keys go.

#pragma once

#include "base/tallies.h"
#include "cuda/scan.cuh"

namespace baracuda::cuda {

// The keys of one bin: in the tiles before this one, and in all that are sorted together.
struct BinShare {
  uint32_t earlier, total;
};

// Calls `found(bin, start, total)` with where the tile's keys of each bin go, in thread
// `bin % kThreads`. The first bin starts at `lower`. It ends with a barrier.
template <int kThreads, class ShareOf, class Found>
JB_DEVICE void find_starts(int bins, uint32_t lower, ShareOf share_of, Found found) {
  JB_NO_UNROLL
  for (int bin = thread_index(); bin - thread_index() < bins; bin += kThreads) {
    const BinShare share = bin < bins ? share_of(bin) : BinShare{};
    const Scanned scanned = scan_sum<kThreads>(share.total);
    if (bin < bins) found(bin, lower + scanned.before + share.earlier, share.total);
    lower += scanned.total;
    __syncthreads();
  }
}

// For tile `own` among those from `first` to `end`.
JB_DEVICE BinShare scanned_share(const Tallies& tallies, int bin, uint32_t first, uint32_t own,
                                 uint32_t end) {
  const uint32_t before = tallies.before(bin, first);
  return {tallies.before(bin, own) - before, tallies.before(bin, end) - before};
}

}  // namespace baracuda::cuda
