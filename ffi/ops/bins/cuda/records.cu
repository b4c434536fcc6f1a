// Sorts each tile's slices by bucket, and writes them with their ids as records.

#include "cuda/buckets.cuh"
#include "cuda/counting_sort.cuh"
#include "cuda/own_keys.cuh"
#include "cuda/staging.cuh"
#include "cuda/tallies.h"
#include "ops/bins/cuda/records.h"

namespace baracuda::cuda {
namespace {

constexpr int kTileSlices = 1 << Records::kTileBits, kPlaneBytes = kTileSlices * sizeof(uint32_t);
constexpr int kThreads = 256, kEach = kTileSlices / kThreads;
using Sort = CountingSort<kThreads, kEach>;

JB_INLINE int stage_offset(const Buckets& buckets) {
  return whole_lines(Sort::shared_bytes(kTileSlices, buckets.count));
}

__global__ void __launch_bounds__(kThreads, 3)
    sort_slices_by_bucket(const __grid_constant__ BinsPlan plan) {
  const Buckets& buckets = plan.buckets;
  const BucketTile tile(buckets, blockIdx.x);
  // An entry has a slice's position between the high and the low bits of its id. Those of single
  // elements can be too many, so they are set aside where further features would lie.
  const int features = plan.features, low_bits = features == 1 ? 0 : buckets.low_bits;
  std::byte* const stage = dynamic_shared() + stage_offset(buckets);
  uint16_t* const aside = reinterpret_cast<uint16_t*>(stage + lined_stage_bytes(kPlaneBytes));
  const Sort sort(tile.count, buckets.count, Records::kTileBits + low_bits);
  uint32_t entries[kEach];
  OwnKeys<kEach>(plan.shared_ids ? tile.column : tile.start, sort.position(0), sort.end_of_warp(),
                 kWarpSize)
      .load(reinterpret_cast<const uint32_t*>(plan.ids), entries);
  const uint32_t* const slices = start_lines<kThreads>(
      {plan.data, plan.rows * plan.length * features * int64_t{sizeof(uint32_t)}},
      reinterpret_cast<const uint32_t*>(plan.data) + tile.start * features, tile.count * features,
      stage);
  const uint32_t low_mask = (1u << low_bits) - 1;
  sort.for_each_step([&](int i) {
    const uint32_t id = buckets.in_range(entries[i]);
    if (features == 1) aside[sort.position(i)] = id & buckets.low_mask();
    entries[i] =
        (((id >> buckets.low_bits) * kTileSlices + sort.position(i)) << low_bits) + (id & low_mask);
  });
  tile.count_buckets(buckets, sort, entries);
  sort.place(entries);
  finish_spans();

  if (features == 1) {
    uint2* const records = pinned(reinterpret_cast<uint2*>(plan.records.words) + tile.start);
    return sort.finish([&](uint32_t entry, uint32_t slot) {
      records[slot] = {slices[entry % kTileSlices], aside[entry % kTileSlices]};
    });
  }
  uint4* const records = pinned(reinterpret_cast<uint4*>(plan.records.words) + tile.start);
  sort.finish([&](uint32_t entry, uint32_t slot) {
    const uint32_t* const slice = slices + (entry >> low_bits) % kTileSlices * features;
    if (features == 4) plan.records.ids[tile.start + slot] = entry & low_mask;
    store_global(records + slot, uint4{slice[0], slice[1], features > 2 ? slice[2] : 0,
                                       features > 3 ? slice[3] : entry & low_mask});
  });
}

}  // namespace

void launch_records(const BinsPlan& plan, const Stream& stream) {
  const Buckets& buckets = plan.buckets;
  stream.launch<sort_slices_by_bucket, kThreads, 99 * 1024 - kLineBytes>(
      buckets.starts.tiles,
      stage_offset(buckets) + lined_stage_bytes(kPlaneBytes * most(plan.features, 2)), plan);
  launch_scan(buckets.starts, stream);
}

}  // namespace baracuda::cuda
