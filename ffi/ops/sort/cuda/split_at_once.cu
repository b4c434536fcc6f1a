// A `Split` of few tiles, in one kernel.
//
// Each block sorts its tile and writes its tallies, waits for all others, and then adds up the
// tallies of its row for itself. That costs less than further launches.

#include <cooperative_groups.h>

#include "cuda/vectors.cuh"
#include "ops/sort/cuda/bin_shares.cuh"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/split_tile.cuh"

namespace baracuda::cuda {
namespace {

// More threads would mostly repeat each other's scans.
constexpr int kThreads = 256, kEach = (1 << Split::kMaxTileBitsAtOnce) / kThreads;
using Sort = CountingSort<kThreads, kEach>;

// The tallies have 16 bits, and lie tile by tile. A *quad* has those of four bins. So many quads
// can be added as whole words, with no carry from bin to bin.
constexpr int kQuadBins = Tallies::kTogether, kBatch = 0xffff >> Split::kMaxTileBitsAtOnce;
using Quad = Pack<uint16_t, kQuadBins>;

// Adds the row's tallies to `shares`. Some threads take each column of quads.
JB_DEVICE void add_tallies(const uint64_t* quads, int tiles, int own_tile, Divider columns,
                           BinShare* shares) {
  const int parts = columns.divide(kThreads), pitch = columns.divisor;
  uint32_t part = thread_index();
  const int column = columns.take_digit(part);
  if (part >= parts) return;
  JB_NO_UNROLL
  for (int first = part * kBatch; first < tiles; first += parts * kBatch) {
    const uint64_t* const from = pinned(quads + first * pitch + column);
    uint64_t batch[kBatch], earlier = 0, total = 0;
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) batch[k] = k < tiles - first ? from[k * pitch] : 0;
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      total += batch[k];
      if (k < own_tile - first) earlier += batch[k];
    }
    JB_UNROLL
    for (int i = 0; i < kQuadBins; ++i) {
      atomicAdd(&shares[column * kQuadBins + i].earlier, bit_cast<Quad>(earlier)[i]);
      atomicAdd(&shares[column * kQuadBins + i].total, bit_cast<Quad>(total)[i]);
    }
  }
}

// A barrier for all blocks, on whose way each does some `work` of its own.
template <class Work>
JB_DEVICE void meet_all_blocks(Work work) {
  const auto grid = cooperative_groups::this_grid();
#if CUDART_VERSION >= 12020
  auto arrival = grid.barrier_arrive();
  work();
  grid.barrier_wait(std::move(arrival));
#else
  work();
  grid.sync();
#endif
}

__global__ void __launch_bounds__(kThreads, 1)
    split_tiles(const __grid_constant__ GroupPlan plan, Divider columns) {
  __shared__ BinShare shares[round_up(Split::kMaxBins, kQuadBins)];
  const Split& split = plan.split;
  const SplitTile tile(plan, blockIdx.x);
  const Sort sort(tile.count, split.bins, SplitTile::kBinShift);
  uint32_t entries[kEach];
  tile.load_entries(plan, sort, entries);
  uint16_t* const tallies = reinterpret_cast<uint16_t*>(split.tallies.data);
  uint32_t* const offsets = sort.spare();
  const int pitch = split.tallies.bins;
  JB_NO_UNROLL
  for (int bin = thread_index(); bin < pitch; bin += kThreads) {
    shares[bin] = {};
    if (bin >= split.bins) tallies[blockIdx.x * pitch + bin] = 0;
  }
  sort.count(entries, [&](int bin, uint32_t slot, uint32_t tally) {
    tallies[blockIdx.x * pitch + bin] = tally;
    offsets[bin] = -slot;
  });
  meet_all_blocks([&] { sort.place(entries); });
  add_tallies(reinterpret_cast<uint64_t*>(tallies + (blockIdx.x - tile.number) * pitch),
              split.tiles_per_row.divisor, tile.number, columns, shares);
  __syncthreads();
  find_starts<kThreads>(
      split.bins, 0, [&](int bin) { return shares[bin]; },
      [&](int bin, uint32_t start, uint32_t total) {
        offsets[bin] += start;
        tile.write_count(plan, bin, total);
      });

  int32_t* const order = pinned(plan.groups.order + tile.row_start(plan));
  const auto write = [&](auto also) {
    sort.finish([&](uint32_t entry, uint32_t slot) {
      const uint32_t to = offsets[sort.bin_of(entry)] + slot;
      order[to] = tile.place(entry);
      also(tile.place(entry), to);
    });
  };
  if (!plan.groups.inverse) return write([](uint32_t, uint32_t) {});
  int32_t* const inverse = pinned(plan.groups.inverse + tile.row_start(plan));
  write([&](uint32_t place, uint32_t to) { inverse[place] = to; });
}

}  // namespace

void launch_split_at_once(const GroupPlan& plan, const Stream& stream) {
  const Split& split = plan.split;
  stream.at_once().launch<split_tiles, kThreads>(
      split.tallies.tiles, Sort::shared_bytes(1 << split.tile_bits, split.bins), plan,
      Divider(split.tallies.bins / kQuadBins));
}

}  // namespace baracuda::cuda
