// Makes the buckets of a `BucketSplit`, and clears its posts.

#include "cuda/buckets.cuh"
#include "cuda/counting_sort.cuh"
#include "cuda/own_keys.cuh"
#include "cuda/staging.cuh"
#include "cuda/tallies.h"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 512, kEach = (1 << kMaxSplitTileBits) / kThreads;
using Sort = CountingSort<kThreads, kEach>;

JB_DEVICE void clear_posts(const BucketSplit& split) {
  const int64_t threads = int64_t{gridDim.x} * kThreads, vectors = split.tallies.vectors();
  JB_NO_UNROLL
  for (int64_t i = int64_t{blockIdx.x} * kThreads + thread_index(); i < vectors; i += threads)
    split.tallies.data[i] = {};
  if (blockIdx.x == 0 && thread_index() == 0) split.pending[0] = false;
}

// An entry has a key's position between its high and its low bits.
JB_DEVICE void to_entries(const Buckets& buckets, const Sort& sort, uint32_t (&keys)[kEach]) {
  // Products run beside the integer units, which shifts would keep busy.
  const uint32_t key_factor = uniform(1 << buckets.tile_bits), low_factor = uniform(1 - key_factor);
  const uint32_t first = sort.position(0) << buckets.low_bits,
                 step = uniform(kWarpSize << buckets.low_bits);
  sort.for_each_step([&](int i) {
    const uint32_t key = buckets.in_range(keys[i]);
    keys[i] = key * key_factor + ((key & buckets.low_mask()) * low_factor + (first + i * step));
  });
}

__global__ void __launch_bounds__(kThreads, 2)
    sort_tiles_by_bucket(const __grid_constant__ SortKeys keys,
                         const __grid_constant__ BucketSplit split) {
  const Buckets& buckets = split.buckets;
  const BucketTile tile(buckets, blockIdx.x);
  const Sort sort(tile.count, buckets.count, buckets.tile_bits + buckets.low_bits);
  uint32_t entries[kEach];
  OwnKeys<kEach>(tile.start, sort.position(0), sort.end_of_warp(), kWarpSize)
      .load(keys.data, keys.width, entries);
  if (buckets.low_bits > 0) clear_posts(split);
  to_entries(buckets, sort, entries);
  if (thread_index() == kThreads - 1 && blockIdx.x + split.tiles_ahead < gridDim.x) {
    const BucketTile later(buckets, blockIdx.x + split.tiles_ahead);
    prefetch_span(keys.data + later.start * keys.width, later.count * keys.width);
  }
  tile.count_buckets(buckets, sort, entries);
  sort.place(entries);
  __syncthreads();

  const uint32_t position_mask = uniform((1 << buckets.tile_bits) - 1);
  if (buckets.low_bits == 0) {
    uint16_t* const positions = pinned(split.positions() + tile.start);
    return sort.finish(
        [&](uint32_t entry, uint32_t slot) { positions[slot] = entry & position_mask; });
  }
  uint32_t* const words = pinned(split.words + tile.start);
  const uint32_t word_factor = uniform(1 << split.place_bits);
  sort.finish([&](uint32_t entry, uint32_t slot) {
    const uint32_t place = tile.column + (entry >> buckets.low_bits & position_mask);
    words[slot] = (entry & buckets.low_mask()) * word_factor + place;
  });
}

}  // namespace

void launch_buckets(const SortKeys& keys, const BucketSplit& split, const Stream& stream) {
  const Buckets& buckets = split.buckets;
  stream.launch<sort_tiles_by_bucket, kThreads,
                Sort::shared_bytes(kThreads * kEach, Buckets::kMaxCount)>(
      buckets.starts.tiles, Sort::shared_bytes(1 << buckets.tile_bits, buckets.count), keys, split);
  launch_scan(buckets.starts, stream);
}

}  // namespace baracuda::cuda
