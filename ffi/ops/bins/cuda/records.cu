// Sorts each tile's slices by bucket, and writes them with their ids as records.

#include "cuda/buckets.cuh"
#include "cuda/counting_sort.cuh"
#include "cuda/own_keys.cuh"
#include "cuda/staging.cuh"
#include "cuda/tallies.h"
#include "ops/bins/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kTileSlices = 1 << Records::kTileBits;
constexpr int kThreads = 256, kEach = kTileSlices / kThreads;
using Sort = CountingSort<kThreads, kEach>;

// The sort's shared memory is followed by the slices.
JB_INLINE int offset_of_slices(const Buckets& buckets) {
  constexpr int kWithIds = Sort::shared_bytes(kTileSlices, 0) + kTileSlices * sizeof(uint16_t);
  return whole_lines(most(Sort::shared_bytes(kTileSlices, buckets.count), +kWithIds));
}

template <int kFeatures>
__global__ void __launch_bounds__(kThreads, 3)
    sort_slices_by_bucket(const __grid_constant__ BinsPlan plan) {
  using Record = Pack<uint32_t, Records::words_for(kFeatures)>;
  const Buckets& buckets = plan.buckets;
  const BucketTile tile(buckets, blockIdx.x);
  const Sort sort(tile.count, buckets.count, Records::kTileBits);
  uint32_t ids[kEach], entries[kEach];
  OwnKeys<kEach>(plan.shared_ids ? tile.column : tile.start, sort.position(0), sort.end_of_warp(),
                 kWarpSize)
      .load(reinterpret_cast<const uint32_t*>(plan.ids), ids);
  const uint32_t* const slices = start_lines<kThreads>(
      {plan.data, plan.rows * plan.length * kFeatures * int64_t{sizeof(uint32_t)}},
      reinterpret_cast<const uint32_t*>(plan.data) + tile.start * kFeatures, tile.count * kFeatures,
      dynamic_shared() + offset_of_slices(buckets));
  sort.for_each_step([&](int i) {
    entries[i] = (buckets.in_range(ids[i]) >> buckets.low_bits) * kTileSlices + sort.position(i);
  });
  tile.count_buckets(buckets, sort, entries);
  sort.place(entries);
  __syncthreads();
  // An entry has no room for the low bits of its id.
  uint16_t* const low_ids = reinterpret_cast<uint16_t*>(sort.spent());
  sort.for_each_step([&](int i) { low_ids[sort.position(i)] = ids[i] & buckets.low_mask(); });
  finish_spans();

  Record* const records = pinned(reinterpret_cast<Record*>(plan.records.words) + tile.start);
  uint16_t* const ids_apart = pinned(plan.records.ids + tile.start);
  sort.finish([&](uint32_t entry, uint32_t slot) {
    const uint32_t position = entry % kTileSlices, id = low_ids[position];
    Record record;
    JB_UNROLL
    for (int k = 0; k < kFeatures; ++k) record[k] = slices[position * kFeatures + k];
    if constexpr (Records::holds_id(kFeatures))
      record[kFeatures] = id;
    else
      ids_apart[slot] = id;
    store_global(records + slot, record);
  });
}

}  // namespace

void launch_records(const BinsPlan& plan, const Stream& stream) {
  const int slice_bytes = plan.features * sizeof(uint32_t);
  const int bytes = offset_of_slices(plan.buckets) + lined_stage_bytes(kTileSlices * slice_bytes);
  visit_features<Records::kMaxFeatures>(
      plan.features, [&]<int kFeatures>(std::integral_constant<int, kFeatures>) {
        stream.launch<sort_slices_by_bucket<kFeatures>, kThreads, 99 * 1024 - kLineBytes>(
            plan.buckets.starts.tiles, bytes, plan);
      });
  launch_scan(plan.buckets.starts, stream);
}

}  // namespace baracuda::cuda
