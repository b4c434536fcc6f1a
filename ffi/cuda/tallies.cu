// A block turns some bins' tallies into their running sums.

#include "cuda/scan.cuh"
#include "cuda/tallies.h"

namespace baracuda::cuda {
namespace {

constexpr int kBins = Tallies::kTogether;

// A thread takes one tile at a time, so that a warp reads and writes whole lines.
template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    scan_tiles(Vector* tallies, uint32_t tiles, const uint32_t* is_wanted) {
  if (is_wanted && !*is_wanted) return;
  tallies += int64_t{blockIdx.x} * (1 + tiles) + 1;
  const auto load_tile = [&](uint32_t tile) { return tile < tiles ? tallies[tile] : Vector{}; };
  Vector earlier = {}, next = load_tile(threadIdx.x);
  JB_NO_UNROLL
  for (uint32_t done = 0; done < tiles; done += kThreads) {
    const uint32_t tile = done + threadIdx.x;
    Vector own = next;
    next = load_tile(tile + kThreads);
    Scanned scanned[kBins];
    scan_sums<kThreads>(own.word, scanned);
    JB_UNROLL
    for (int bin = 0; bin < kBins; ++bin) {
      own.word[bin] += earlier.word[bin] + scanned[bin].before;
      earlier.word[bin] += scanned[bin].total;
    }
    if (tile < tiles) tallies[tile] = own;
    __syncthreads();
  }
  if (thread_index() == 0) tallies[-1] = {};
}

}  // namespace

void launch_scan(const Tallies& tallies, const Stream& stream, const uint32_t* is_wanted) {
  // A smaller block is done sooner.
  constexpr int kFewThreads = 256, kManyThreads = 1024;
  visit_flag(tallies.tiles <= kFewThreads, [&]<bool kAreFew>(std::bool_constant<kAreFew>) {
    constexpr int kThreads = kAreFew ? kFewThreads : kManyThreads;
    stream.launch<scan_tiles<kThreads>, kThreads>(tallies.bins / kBins, 0, tallies.data,
                                                  tallies.tiles, is_wanted);
  });
}

}  // namespace baracuda::cuda
