// The kernels of a `Split` of many tiles.
//
// One tallies the keys of each tile by bin, and one scans the tallies across the tiles. The third
// sorts each tile, and writes its stretch of each bin. So no tile waits for another, as they do in
// a pass of the radix sort.

#include "cuda/staging.cuh"
#include "cuda/tallies.h"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/split_tile.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 512, kEach = (1 << kMaxSplitTileBits) / kThreads;
using Sort = CountingSort<kThreads, kEach>;

// The bins of a lane's keys in four steps of its warp.
constexpr int kSteps = sizeof(uint32_t);
using BinBytes = Pack<uint8_t, kSteps>;

// The lane's first word of those, from a position at which its warp starts four steps.
JB_DEVICE uint32_t* bin_bytes_at(const Split& split, uint32_t tile, uint32_t position) {
  const int64_t before_warp = (int64_t{tile} << split.tile_bits) + (position - lane());
  return split.bin_bytes + before_warp / kSteps + lane();
}

__global__ void __launch_bounds__(kThreads, 3) tally_tiles(const __grid_constant__ GroupPlan plan) {
  constexpr int kBatch = 16;
  // One that is in no vector of bins takes the keys that the tile lacks.
  constexpr int kNoBin = round_up(Split::kMaxBins, Tallies::kTogether);
  __shared__ uint32_t own[kNoBin + 1];
  const Split& split = plan.split;
  // Backwards, so that the cache is left with the keys that are sorted first.
  const uint32_t block = gridDim.x - 1 - blockIdx.x;
  const SplitTile tile(plan, block);
  JB_NO_UNROLL
  for (int bin = thread_index(); bin < split.tallies.bins; bin += kThreads) own[bin] = 0;
  __syncthreads();
  JB_NO_UNROLL
  for (int done = 0; done < tile.count; done += kBatch * kThreads) {
    const int first = afresh(done) + (thread_index() - lane()) * kBatch + lane();
    if (first >= tile.count) break;
    const OwnKeys<kBatch> own_keys(tile.row_start(plan) + tile.column, first, tile.count,
                                   kWarpSize);
    uint32_t keys[kBatch];
    own_keys.load(plan.keys.data, plan.keys.width, keys);
    BinBytes bytes[kBatch / kSteps];
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t bin = least(keys[i], plan.keys.limit);
      atomicAdd(own + (i < own_keys.count ? bin : kNoBin), 1);
      bytes[i / kSteps][i % kSteps] = bin;
    }
    if (!split.bin_bytes) continue;
    uint32_t* const to = bin_bytes_at(split, block, first);
    JB_UNROLL
    for (int i = 0; i < kBatch / kSteps; ++i) store(to + i * kWarpSize, bytes[i]);
  }
  __syncthreads();
  JB_NO_UNROLL
  for (int bin = thread_index(); bin < split.tallies.bins; bin += kThreads)
    split.tallies.own(bin, block) = own[bin];
}

// Whether the tally has left the block's bins as bytes, and none was too large for that.
JB_DEVICE bool has_bin_bytes(const Split& split) {
  constexpr int kTooLarge = Split::kMaxGroupsInBytes;
  return split.bin_bytes && (split.bins <= kTooLarge ||
                             split.tallies.between(kTooLarge, blockIdx.x, blockIdx.x + 1) == 0);
}

// Finds where the tile's keys of each bin go, in thread `bin % kThreads`. It ends with a barrier.
JB_DEVICE void find_starts(const GroupPlan& plan, const SplitTile& tile, uint32_t* starts) {
  const Split& split = plan.split;
  const uint32_t first = blockIdx.x - tile.number, end = first + split.tiles_per_row.divisor;
  uint32_t lower = 0;
  JB_NO_UNROLL
  for (int bin = thread_index(); bin - thread_index() < split.bins; bin += kThreads) {
    const bool exists = bin < split.bins;
    const uint32_t earlier = exists ? split.tallies.between(bin, first, blockIdx.x) : 0;
    const uint32_t total = exists ? split.tallies.between(bin, first, end) : 0;
    const Scanned scanned = scan_sum<kThreads>(total);
    if (exists) starts[bin] = lower + scanned.before + earlier;
    tile.write_count(plan, bin, total);
    lower += scanned.total;
    __syncthreads();
  }
}

__global__ void __launch_bounds__(kThreads, 2) split_tiles(const __grid_constant__ GroupPlan plan) {
  const Split& split = plan.split;
  const SplitTile tile(plan, blockIdx.x);
  const Sort sort(tile.count, split.bins, SplitTile::kBinShift);
  uint32_t words[kEach / kSteps] = {};
  if (split.bin_bytes) {
    const uint32_t* const from = pinned(bin_bytes_at(split, blockIdx.x, sort.position(0)));
    JB_UNROLL
    for (int i = 0; i < kEach / kSteps; ++i) {
      if (sort.position(i * kSteps) < sort.end_of_warp())
        words[i] = load_last(from + i * kWarpSize);
    }
  } else if (const int width = plan.keys.width; thread_index() == kThreads - 1) {
    prefetch_span(plan.keys.data + (tile.row_start(plan) + tile.column) * width,
                  tile.count * width);
  }
  // A warp that has no bins looks, so that no thread waits for memory twice.
  __shared__ bool takes_bytes;
  if (thread_index() == kThreads - kWarpSize - 1) takes_bytes = has_bin_bytes(split);
  uint32_t* const offsets = sort.spare();
  find_starts(plan, tile, offsets);

  uint32_t entries[kEach];
  if (takes_bytes) {
    JB_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const uint32_t bin = bit_cast<BinBytes>(words[i / kSteps])[i % kSteps];
      entries[i] = afresh((bin << SplitTile::kBinShift) + sort.position(i));
    }
  } else {
    tile.load_entries(plan, sort, entries);
  }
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

}  // namespace

void launch_split(const GroupPlan& plan, const Stream& stream) {
  const Split& split = plan.split;
  if (split.is_at_once) return launch_split_at_once(plan, stream);
  stream.launch<tally_tiles, kThreads>(split.tallies.tiles, 0, plan);
  launch_scan(split.tallies, stream);
  stream.launch<split_tiles, kThreads, Sort::shared_bytes(kThreads * kEach, Split::kMaxBins)>(
      split.tallies.tiles, Sort::shared_bytes(1 << split.tile_bits, split.bins), plan);
}

}  // namespace baracuda::cuda
