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

// The sort's shared memory is followed by the slices, and by any ids that are set aside.
struct Layout {
  bool sets_ids_aside;
  int slices, ids, bytes;

  Layout(const Buckets& buckets, int features)
      : sets_ids_aside(buckets.low_bits > Records::kMaxBitsInEntry),
        slices(whole_lines(Sort::shared_bytes(kTileSlices, buckets.count))),
        ids(slices + lined_stage_bytes(kTileSlices * features * sizeof(uint32_t))),
        bytes(ids + (sets_ids_aside ? kTileSlices * sizeof(uint16_t) : 0)) {}
};

template <int kFeatures>
__global__ void __launch_bounds__(kThreads, 3)
    sort_slices_by_bucket(const __grid_constant__ BinsPlan plan, Layout layout) {
  using Record = Pack<uint32_t, Records::words_for(kFeatures)>;
  const Buckets& buckets = plan.buckets;
  const BucketTile tile(buckets, blockIdx.x);
  // An entry has a slice's position between the high and the low bits of its id.
  const int low_bits = layout.sets_ids_aside ? 0 : buckets.low_bits;
  uint16_t* const aside = reinterpret_cast<uint16_t*>(dynamic_shared() + layout.ids);
  const Sort sort(tile.count, buckets.count, Records::kTileBits + low_bits);
  uint32_t entries[kEach];
  OwnKeys<kEach>(plan.shared_ids ? tile.column : tile.start, sort.position(0), sort.end_of_warp(),
                 kWarpSize)
      .load(reinterpret_cast<const uint32_t*>(plan.ids), entries);
  const uint32_t* const slices = start_lines<kThreads>(
      {plan.data, plan.rows * plan.length * kFeatures * int64_t{sizeof(uint32_t)}},
      reinterpret_cast<const uint32_t*>(plan.data) + tile.start * kFeatures, tile.count * kFeatures,
      dynamic_shared() + layout.slices);
  const uint32_t low_mask = (1u << low_bits) - 1;
  sort.for_each_step([&](int i) {
    const uint32_t id = buckets.in_range(entries[i]);
    if (layout.sets_ids_aside) aside[sort.position(i)] = id & buckets.low_mask();
    entries[i] =
        (((id >> buckets.low_bits) * kTileSlices + sort.position(i)) << low_bits) + (id & low_mask);
  });
  tile.count_buckets(buckets, sort, entries);
  sort.place(entries);
  finish_spans();

  Record* const records = pinned(reinterpret_cast<Record*>(plan.records.words) + tile.start);
  uint16_t* const ids = pinned(plan.records.ids + tile.start);
  sort.finish([&](uint32_t entry, uint32_t slot) {
    const uint32_t position = (entry >> low_bits) % kTileSlices;
    const uint32_t id = layout.sets_ids_aside ? aside[position] : entry & low_mask;
    Record record;
    JB_UNROLL
    for (int k = 0; k < kFeatures; ++k) record[k] = slices[position * kFeatures + k];
    if constexpr (Records::holds_id(kFeatures))
      record[kFeatures] = id;
    else
      ids[slot] = id;
    store_global(records + slot, record);
  });
}

}  // namespace

void launch_records(const BinsPlan& plan, const Stream& stream) {
  const Layout layout(plan.buckets, plan.features);
  visit_features<Records::kMaxFeatures>(
      plan.features, [&]<int kFeatures>(std::integral_constant<int, kFeatures>) {
        stream.launch<sort_slices_by_bucket<kFeatures>, kThreads, 99 * 1024 - kLineBytes>(
            plan.buckets.starts.tiles, layout.bytes, plan, layout);
      });
  launch_scan(plan.buckets.starts, stream);
}

}  // namespace baracuda::cuda
