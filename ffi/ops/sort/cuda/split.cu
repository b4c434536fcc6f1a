// The kernels of a `Split`.
//
// One tallies the keys of each tile by bin, and one scans the tallies across the tiles. The third
// sorts each tile, and writes its stretch of each bin. So no tile waits for another, as they do in
// a pass of the radix sort. Few tiles run at once and do wait, which costs less than the launches.

#include <cooperative_groups.h>

#include "cuda/counting_sort.cuh"
#include "cuda/own_keys.cuh"
#include "cuda/staging.cuh"
#include "cuda/tallies.h"
#include "ops/sort/cuda/bin_shares.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 512, kMaxBins = (1 << kMaxSplitBits) + 1;

struct Tile {
  uint32_t row;
  // In the row.
  int number, column, count;

  JB_DEVICE Tile(const GroupPlan& plan, uint32_t block) : row(block) {
    number = plan.split.tiles_per_row.take_digit(row);
    column = number << plan.split.tile_bits;
    count = least(plan.keys.length - column, 1 << plan.split.tile_bits);
  }

  JB_DEVICE int64_t row_start(const GroupPlan& plan) const {
    return int64_t{row} * plan.keys.length;
  }

  JB_DEVICE void write_count(const GroupPlan& plan, uint32_t bin, uint32_t total) const {
    if (number == 0 && bin < plan.keys.limit)
      plan.groups.counts[int64_t{row} * plan.groups.num_groups + bin] = total;
  }

  // An entry has a key's position in the tile below its bin.
  template <int kEach>
  JB_DEVICE void load_entries(const GroupPlan& plan, const CountingSort<kThreads, kEach>& sort,
                              uint32_t (&entries)[kEach]) const {
    OwnKeys<kEach>(row_start(plan) + column, sort.position(0), sort.end_of_warp(), kWarpSize)
        .load(plan.keys.data, plan.keys.width, entries);
    sort.for_each_step([&](int i) {
      entries[i] = (least(entries[i], plan.keys.limit) << kMaxSplitTileBits) + sort.position(i);
    });
  }

  JB_DEVICE uint32_t place(uint32_t entry) const {
    return column + entry % (1 << kMaxSplitTileBits);
  }
};

__global__ void __launch_bounds__(kThreads, 3) tally_tiles(const __grid_constant__ GroupPlan plan) {
  constexpr int kBatch = 16;
  // One that is in no vector of bins takes the keys that the tile lacks.
  constexpr int kNoBin = round_up(kMaxBins, Tallies::kTogether);
  __shared__ uint32_t own[kNoBin + 1];
  const Tallies& tallies = plan.split.tallies;
  // Backwards, so that the cache is left with the keys that are sorted first.
  const uint32_t block = gridDim.x - 1 - blockIdx.x;
  const Tile tile(plan, block);
  for (int bin = thread_index(); bin < tallies.bins; bin += kThreads) own[bin] = 0;
  __syncthreads();
  JB_NO_UNROLL
  for (int first = 0; first < tile.count; first += kBatch * kThreads) {
    const OwnKeys<kBatch> own_keys(tile.row_start(plan) + tile.column + first, thread_index(),
                                   tile.count - first, kThreads);
    uint32_t keys[kBatch];
    own_keys.load(plan.keys.data, plan.keys.width, keys);
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i)
      atomicAdd(own + (i < own_keys.count ? least(keys[i], plan.keys.limit) : kNoBin), 1);
  }
  __syncthreads();
  for (int bin = thread_index(); bin < tallies.bins; bin += kThreads)
    tallies.own(bin, block) = own[bin];
}

constexpr int kEach = (1 << kMaxSplitTileBits) / kThreads;
using Sort = CountingSort<kThreads, kEach>;

__global__ void __launch_bounds__(kThreads, 2) split_tiles(const __grid_constant__ GroupPlan plan) {
  const Split& split = plan.split;
  const Tile tile(plan, blockIdx.x);
  const Sort sort(tile.count, split.bins, kMaxSplitTileBits);
  if (const int width = plan.keys.width; thread_index() == kThreads - 1)
    prefetch_span(plan.keys.data + (tile.row_start(plan) + tile.column) * width,
                  tile.count * width);
  // Adding its bin's to a slot will give its place in the sorted row.
  uint32_t* const offsets = sort.spare();
  const uint32_t first = blockIdx.x - tile.number, end = first + split.tiles_per_row.divisor;
  find_starts<kThreads>(
      split.bins, 0,
      [&](int bin) { return scanned_share(split.tallies, bin, first, blockIdx.x, end); },
      [&](int bin, uint32_t start, uint32_t total) {
        offsets[bin] = start;
        tile.write_count(plan, bin, total);
      });

  uint32_t entries[kEach];
  tile.load_entries(plan, sort, entries);
  sort.count(entries, [&](int bin, uint32_t slot, uint32_t) { offsets[bin] -= slot; });
  const auto placed = [&](uint32_t entry, uint32_t slot) {
    plan.groups.inverse[tile.row_start(plan) + tile.place(entry)] =
        offsets[sort.bin_of(entry)] + slot;
  };
  sort.place(entries, plan.groups.inverse, placed);
  __syncthreads();
  int32_t* const order = pinned(plan.groups.order + tile.row_start(plan));
  sort.finish(plan.groups.inverse, placed, [&](uint32_t entry, uint32_t slot) {
    order[offsets[sort.bin_of(entry)] + slot] = tile.place(entry);
  });
}

namespace at_once {

constexpr int kEach = (1 << Split::kTileBitsAtOnce) / kThreads;

// Adds the tallies of the row's tiles, [tiles, bins], to `shares`. Some threads take each bin.
JB_DEVICE void add_tallies(const Split& split, const uint32_t* tallies, int own_tile,
                           Divider by_bins, BinShare* shares) {
  constexpr int kBatch = 16;
  const int tiles = split.tiles_per_row.divisor, parts = most<int>(by_bins.divide(kThreads), 1);
  JB_NO_UNROLL
  for (int item = thread_index(); item < parts * split.bins; item += kThreads) {
    uint32_t part = item;
    const int bin = by_bins.take_digit(part);
    BinShare share = {};
    JB_NO_UNROLL
    for (int first = part * kBatch; first < tiles; first += parts * kBatch) {
      const uint32_t* const from = pinned(tallies + first * split.bins + bin);
      uint32_t batch[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) batch[k] = k < tiles - first ? from[k * split.bins] : 0;
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        share.total += batch[k];
        if (k < own_tile - first) share.earlier += batch[k];
      }
    }
    atomicAdd(&shares[bin].earlier, share.earlier);
    atomicAdd(&shares[bin].total, share.total);
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    split_tiles(const __grid_constant__ GroupPlan plan, Divider by_bins) {
  __shared__ BinShare shares[kMaxBins];
  const Split& split = plan.split;
  const Tile tile(plan, blockIdx.x);
  const CountingSort<kThreads, kEach> sort(tile.count, split.bins, kMaxSplitTileBits);
  uint32_t entries[kEach];
  tile.load_entries(plan, sort, entries);
  uint32_t *const tallies = split.tallies.data->word, *const offsets = sort.spare();
  sort.count(entries, [&](int bin, uint32_t slot, uint32_t tally) {
    tallies[blockIdx.x * split.bins + bin] = tally;
    offsets[bin] = -slot;
    shares[bin] = {};
  });
  sort.place(entries);
  cooperative_groups::this_grid().sync();
  add_tallies(split, tallies + (blockIdx.x - tile.number) * split.bins, tile.number, by_bins,
              shares);
  __syncthreads();
  find_starts<kThreads>(
      split.bins, 0, [&](int bin) { return shares[bin]; },
      [&](int bin, uint32_t start, uint32_t total) {
        offsets[bin] += start;
        tile.write_count(plan, bin, total);
      });
  sort.finish([&](uint32_t entry, uint32_t slot) {
    const uint32_t to = offsets[sort.bin_of(entry)] + slot;
    plan.groups.order[tile.row_start(plan) + to] = tile.place(entry);
    if (plan.groups.inverse) plan.groups.inverse[tile.row_start(plan) + tile.place(entry)] = to;
  });
}

}  // namespace at_once
}  // namespace

void launch_split(const GroupPlan& plan, const Stream& stream) {
  const Split& split = plan.split;
  const int shared_bytes = Sort::shared_bytes(1 << split.tile_bits, split.bins);
  if (split.is_at_once) {
    return stream.at_once().launch<at_once::split_tiles, kThreads>(
        split.tallies.tiles, shared_bytes, plan, Divider(split.bins));
  }
  stream.launch<tally_tiles, kThreads>(split.tallies.tiles, 0, plan);
  launch_scan(split.tallies, stream);
  stream.launch<split_tiles, kThreads, Sort::shared_bytes(kThreads * kEach, kMaxBins)>(
      split.tallies.tiles, shared_bytes, plan);
}

}  // namespace baracuda::cuda
