// A block turns some bins' tallies into their running sums.

#include "cuda/scan.cuh"
#include "cuda/tallies.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 512, kBatch = 4, kBins = Tallies::kTogether;

__global__ void __launch_bounds__(kThreads)
    scan_tiles(Vector* tallies, uint32_t tiles, const uint32_t* is_wanted) {
  if (is_wanted && !*is_wanted) return;
  tallies += int64_t{blockIdx.x} * (1 + tiles) + 1;
  Vector earlier = {}, next[kBatch];
  const auto load_next = [&](uint32_t first) {
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i) next[i] = first + i < tiles ? tallies[first + i] : Vector{};
  };
  load_next(kBatch * thread_index());
  JB_NO_UNROLL
  for (uint32_t done = 0; done < tiles; done += kBatch * kThreads) {
    const uint32_t first = done + kBatch * thread_index();
    Vector own[kBatch];
    uint32_t sums[kBins] = {};
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      JB_UNROLL
      for (int bin = 0; bin < kBins; ++bin) own[i].word[bin] = sums[bin] += next[i].word[bin];
    }
    load_next(first + kBatch * kThreads);
    Scanned scanned[kBins];
    scan_sums<kThreads>(sums, scanned);
    JB_UNROLL
    for (int bin = 0; bin < kBins; ++bin) {
      JB_UNROLL
      for (Vector& each : own) each.word[bin] += earlier.word[bin] + scanned[bin].before;
      earlier.word[bin] += scanned[bin].total;
    }
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (first + i < tiles) tallies[first + i] = own[i];
    }
    __syncthreads();
  }
  if (thread_index() == 0) tallies[-1] = {};
}

}  // namespace

void launch_scan(const Tallies& tallies, const Stream& stream, const uint32_t* is_wanted) {
  stream.launch<scan_tiles, kThreads>(tallies.bins / kBins, 0, tallies.data, tallies.tiles,
                                      is_wanted);
}

}  // namespace baracuda::cuda
