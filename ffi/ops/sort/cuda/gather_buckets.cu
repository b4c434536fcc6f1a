// Copies the places of buckets that are whole groups to the order.

#include "cuda/bucket_reader.cuh"
#include "cuda/vectors.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarpSize;
constexpr int kSteps = 16, kRound = kSteps * kWarpSize;

// A warp takes consecutive places of its block's chunk.
__global__ void __launch_bounds__(kThreads, 4)
    gather_buckets(const __grid_constant__ BucketSplit split,
                   const __grid_constant__ Groups groups) {
  alignas(kVectorBytes) __shared__ uint32_t heads[kWarps][kSteps], lists[kWarps][kRound];
  const Buckets& buckets = split.buckets;
  const auto chunk = BucketChunk::find<kThreads>(buckets);
  if (chunk.bucket == buckets.count) return;
  if (thread_index() == 0 && chunk.earlier == 0 && chunk.bucket < buckets.limit)
    groups.counts[int64_t{chunk.row} * groups.num_groups + chunk.bucket] = chunk.bucket_size;

  const int warp = uniform(threadIdx.x / kWarpSize), each = ceil_div<uint32_t>(chunk.count, kWarps);
  const int first = least(warp * each, chunk.count);
  BucketReader<kSteps> reader(buckets, chunk, first, uniform(heads[warp]), uniform(lists[warp]));
  const int64_t row_start = int64_t{chunk.row} * buckets.length;
  const uint16_t* const positions = pinned(split.positions() + row_start + lane());
  int32_t* order = groups.order + row_start + chunk.bucket_start + chunk.begin + first;
  // The later rounds write whole lines.
  int left = least(chunk.count - first, each), count = least(left, kRound - warp_skew(order));
  order = pinned(order + lane());
  JB_NO_UNROLL
  for (; left > 0; order += count, left -= count, count = least(left, kRound)) {
    reader.map(count);
    // Without the zeros they would keep their registers during the next map.
    uint32_t tile_columns[kSteps] = {}, in_tiles[kSteps] = {};
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      const int* const shift = reader.shift(i);
      if (i * kWarpSize >= count - lane()) continue;
      tile_columns[i] = (*shift + lane() + i * kWarpSize) & (~0u << buckets.tile_bits);
      in_tiles[i] = (positions + *shift)[i * kWarpSize];
    }
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      if (i * kWarpSize < count - lane()) order[i * kWarpSize] = tile_columns[i] + in_tiles[i];
    }
  }
}

}  // namespace

void launch_gather(const BucketSplit& split, const Groups& groups, const Stream& stream) {
  stream.launch<gather_buckets, kThreads>(split.buckets.chunks(), 0, split, groups);
}

}  // namespace baracuda::cuda
