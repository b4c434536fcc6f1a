// A `Split` of few tiles, in one kernel.
//
// Each block sorts its tile and writes where its bins start, waits for all others, and then adds up
// its offsets for itself. That costs less than further launches.

#include <cooperative_groups.h>

#include "cuda/vectors.cuh"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/split_tile.cuh"
#include "ops/sort/cuda/write_order.cuh"

namespace baracuda::cuda {
namespace {

// More threads would mostly repeat each other's scans.
constexpr int kThreads = 256;

// The starts have 16 bits, and lie tile by tile. A *quad* has those of four bins. So many quads can
// be added as whole words, with no carry from bin to bin.
constexpr int kQuadBins = Tallies::kTogether, kBatch = 0xffff >> Split::kMaxTileBitsAtOnce;
using Quad = Pack<uint16_t, kQuadBins>;

// Adds the other tiles' starts to `offsets`, which has room for one bin before the first. Some
// threads take each column of quads.
JB_DEVICE void add_starts(const uint64_t* quads, int tiles, int own_tile, Divider columns,
                          uint32_t* offsets) {
  const int parts = columns.divide(kThreads), pitch = columns.divisor;
  uint32_t part = thread_index();
  const int column = columns.take_digit(part);
  if (part >= parts) return;
  JB_NO_UNROLL
  for (int first = part * kBatch; first < tiles; first += parts * kBatch) {
    const uint64_t* const from = pinned(quads + first * pitch + column);
    uint64_t batch[kBatch], earlier = 0, later = 0;
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) batch[k] = k < tiles - first ? from[k * pitch] : 0;
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (k < own_tile - first) earlier += batch[k];
      if (k > own_tile - first) later += batch[k];
    }
    JB_UNROLL
    for (int i = -1; i < kQuadBins; ++i) {
      const uint32_t to_end = i + 1 < kQuadBins ? bit_cast<Quad>(earlier)[i + 1] : 0;
      const uint32_t to_start = i >= 0 ? bit_cast<Quad>(later)[i] : 0;
      atomicAdd(offsets + column * kQuadBins + i, to_end + to_start);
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

template <int kEach>
__global__ void __launch_bounds__(kThreads, 1)
    split_tiles(const __grid_constant__ GroupPlan plan, Divider columns) {
  __shared__ uint32_t padded_offsets[1 + round_up(Split::kMaxBins, kQuadBins)];
  const Split& split = plan.split;
  const int pitch = split.tallies.bins;
  uint16_t* const own_starts = reinterpret_cast<uint16_t*>(split.tallies.data) + blockIdx.x * pitch;
  if (const int bin = split.bins + thread_index(); bin < pitch) own_starts[bin] = 0;
  const SplitTile tile(plan, blockIdx.x);
  const CountingSort<kThreads, kEach> sort(tile.count, split.bins, SplitTile::kBinShift);
  uint32_t entries[kEach];
  tile.load_entries(plan, sort, entries);
  uint32_t *const offsets = padded_offsets + 1, *const tallies = sort.spare();
  sort.count(entries, [&](int bin, uint32_t slot, uint32_t tally) {
    own_starts[bin] = slot;
    tallies[bin] = tally;
    offsets[bin] = bin + 1 == split.bins ? tile.column : 0;
  });
  meet_all_blocks([&] { sort.place(entries); });
  add_starts(reinterpret_cast<uint64_t*>(own_starts - tile.number * pitch),
             split.tiles_per_row.divisor, tile.number, columns, offsets);
  __syncthreads();
  if (tile.number == 0) {
    JB_NO_UNROLL
    for (int bin = thread_index(); bin + 1 < split.bins; bin += kThreads)
      tile.write_count(plan, bin, tallies[bin] + offsets[bin + 1] - offsets[bin]);
  }

  write_order(sort, offsets, plan.groups, tile.row_start(plan),
              [&](uint32_t entry) { return tile.place(entry); });
}

}  // namespace

void launch_split_at_once(const GroupPlan& plan, const Stream& stream) {
  const Split& split = plan.split;
  // A kernel for smaller tiles has less code to jump over.
  visit_flag(split.tile_bits < Split::kMaxTileBitsAtOnce,
             [&]<bool kSmall>(std::bool_constant<kSmall>) {
               constexpr int kEach = (1 << (Split::kMaxTileBitsAtOnce - kSmall)) / kThreads;
               stream.at_once().launch<split_tiles<kEach>, kThreads>(
                   split.tallies.tiles,
                   CountingSort<kThreads, kEach>::shared_bytes(1 << split.tile_bits, split.bins),
                   plan, Divider(split.tallies.bins / kQuadBins));
             });
}

}  // namespace baracuda::cuda
