// Takes a value of each sorted key back to the key's place.
//
// Stores to scattered places are slow, and several times slower where the cache cannot hold the
// row. So the values are first sorted by the window that their place lies in. A row has every place
// once, so where each window's pairs go is known. Their order within it changes from run to run,
// and does not matter. A block then picks a pane's values from its window, and scatters them in
// shared memory.
//
// Windows of many panes are first sorted into those in the same way. One kernel does both, and
// writes a window's panes soon after it has sorted them, while the cache still has them.

#include "cuda/look_back.cuh"
#include "cuda/scan.cuh"
#include "cuda/vectors.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = Windows::kMaxCount, kEach = 16, kTilePairs = kThreads * kEach;
constexpr int kPanePlaces = 1 << Windows::kPaneBits, kTilesPerPane = kPanePlaces / kTilePairs;
constexpr int kSharedBytes = most(kTilePairs * sizeof(uint2), kPanePlaces * sizeof(uint32_t));

struct Tile {
  int64_t row_start;
  uint32_t row;
  int column, count;

  JB_DEVICE Tile(int length, uint32_t row, int column, int tile_length)
      : row_start(int64_t{row} * length),
        row(row),
        column(column),
        count(least(length - column, tile_length)) {}

  JB_DEVICE static Tile of_block(int length, Divider tiles_per_row, int tile_length) {
    uint32_t row = blockIdx.x;
    const int column = tiles_per_row.take_digit(row) * tile_length;
    return {length, row, column, tile_length};
  }
};

// The second time, a tile lies within one window, and its panes take the windows' part. The values
// then go to their panes in `inverse`.
template <bool kAgain>
JB_DEVICE void sort_tile(const Windows& windows, const Tile& tile, const int32_t* values,
                         int32_t* inverse) {
  uint2* const sorted = reinterpret_cast<uint2*>(dynamic_shared());
  __shared__ uint32_t starts[kThreads], offsets[kThreads];
  const int bits = kAgain ? Windows::kPaneBits : windows.bits;
  const uint32_t first_window = kAgain ? tile.column >> windows.bits << (windows.bits - bits) : 0;
  const auto window_of = [&](uint2 pair) { return (pair.x >> bits) - first_window; };
  uint2* const all_pairs = reinterpret_cast<uint2*>(windows.pairs);

  const int own = ceil_div<uint32_t>(most(tile.count - thread_index(), 0), kThreads);
  const int64_t first = tile.row_start + tile.column + thread_index();
  uint2 pairs[kEach];
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i >= own) break;
    if constexpr (kAgain) {
      pairs[i] = load_last(all_pairs + first + i * kThreads);
    } else {
      pairs[i].x = windows.places[first + i * kThreads];
      pairs[i].y =
          values ? values[first + i * kThreads] : tile.column + thread_index() + i * kThreads;
    }
  }
  starts[thread_index()] = 0;
  __syncthreads();
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i < own) atomicAdd(starts + window_of(pairs[i]), 1);
  }
  __syncthreads();

  // A thread reserves room for the tile's pairs of one window.
  const uint32_t window = first_window + thread_index(), count = starts[thread_index()];
  uint32_t* const sizes = kAgain ? windows.pane_sizes + tile.row * windows.panes
                                 : windows.sizes + tile.row * windows.count;
  const uint32_t earlier = count ? atomicAdd(sizes + window, count) : 0;
  const uint32_t start = starts[thread_index()] = scan_sum<kThreads>(count).before;
  __syncthreads();
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i < own) sorted[atomicAdd(starts + window_of(pairs[i]), 1)] = pairs[i];
  }
  offsets[thread_index()] = (window << bits) + earlier - start;
  __syncthreads();

#pragma unroll 4
  for (int slot = thread_index(); slot < tile.count; slot += kThreads) {
    const uint2 pair = sorted[slot];
    const int64_t to = tile.row_start + (offsets[window_of(pair)] + slot);
    if constexpr (kAgain) {
      windows.pane_places[to] = pair.x % kPanePlaces;
      inverse[to] = pair.y;
    } else {
      all_pairs[to] = pair;
    }
  }
}

// Takes the pairs from `begin` to `end`. `pair_at` gives a place, counted from the pane's start,
// and its value.
template <int kBatch, class PairAt>
JB_DEVICE void write_pane(const Tile& pane, uint32_t begin, uint32_t end, PairAt pair_at,
                          int32_t* inverse) {
  uint32_t* const staged = reinterpret_cast<uint32_t*>(dynamic_shared());
  JB_NO_UNROLL
  for (uint32_t first = begin + thread_index(); first < end; first += kBatch * kThreads) {
    uint2 batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) batch[k] = pair_at(least(first + k * kThreads, end - 1));
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * kThreads < end && batch[k].x < kPanePlaces) staged[batch[k].x] = batch[k].y;
    }
  }
  __syncthreads();
  inverse += pane.row_start + pane.column;
#pragma unroll 4
  for (int i = thread_index(); i < pane.count; i += kThreads) inverse[i] = staged[i];
}

__global__ void __launch_bounds__(kThreads, 2)
    sort_into_windows(const __grid_constant__ Windows windows, const int32_t* values, int length,
                      Divider tiles_per_row) {
  if (is_needless(windows.verdict)) return;
  sort_tile</*kAgain=*/false>(windows, Tile::of_block(length, tiles_per_row, kTilePairs), values,
                              nullptr);
}

__global__ void __launch_bounds__(kThreads, 3)
    write_panes(const __grid_constant__ Windows windows, int32_t* inverse, int length,
                Divider panes_per_row) {
  if (is_needless(windows.verdict)) return;
  const Tile pane = Tile::of_block(length, panes_per_row, kPanePlaces);
  const uint2* const pairs = reinterpret_cast<const uint2*>(windows.pairs) + pane.row_start;
  const auto pair_at = [&](uint32_t i) {
    const uint2 pair = __ldcg(pairs + i);
    return uint2{pair.x - pane.column, pair.y};
  };
  const uint32_t span = most(1 << windows.bits, kPanePlaces), begin = pane.column & -span;
  write_pane<8>(pane, begin, least<uint32_t>(begin + span, length), pair_at, inverse);
}

// Waits until the tiles of a window are sorted. Their blocks have earlier tickets, and so have
// started. The whole block has to call it.
JB_DEVICE void wait_for_tiles(const uint32_t* sorted_tiles, uint32_t tiles) {
  if (thread_index() == 0) {
    while (load_relaxed(sorted_tiles) < tiles) continue;
    __threadfence();
  }
  __syncthreads();
}

// The tickets go to the tiles of a window, and then to the panes of the one before. Nearer ones
// would wait, and the cache would have lost earlier ones.
__global__ void __launch_bounds__(kThreads, 2)
    sort_and_write_panes(const __grid_constant__ Windows windows, int32_t* inverse, int length,
                         uint32_t all_windows, Divider windows_per_row, Divider steps) {
  if (is_needless(windows.verdict)) return;
  const int tiles = (1 << windows.bits) / kTilePairs;
  uint32_t number = take_ticket(windows.tickets);
  const int step = steps.take_digit(number);
  if (step >= tiles) --number;
  if (number >= all_windows) return;
  uint32_t row = number;
  const int start = windows_per_row.take_digit(row) << windows.bits;
  const int offset = step < tiles ? step * kTilePairs : (step - tiles) * kPanePlaces;
  if (offset >= length - start) return;

  if (step < tiles) {
    sort_tile</*kAgain=*/true>(windows, Tile(length, row, start + offset, kTilePairs), nullptr,
                               inverse);
    __syncthreads();
    if (thread_index() > 0) return;
    __threadfence();
    atomicAdd(windows.sorted_tiles + number, 1);
    return;
  }
  wait_for_tiles(windows.sorted_tiles + number,
                 least(tiles, (length - start - 1) / kTilePairs + 1));
  const Tile pane(length, row, start + offset, kPanePlaces);
  const auto pair_at = [&](uint32_t i) {
    return uint2{__ldcg(windows.pane_places + pane.row_start + i),
                 uint32_t(__ldcg(inverse + pane.row_start + i))};
  };
  write_pane<16>(pane, pane.column, pane.column + pane.count, pair_at, inverse);
}

}  // namespace

void launch_unsort(const SortKeys& keys, const Windows& windows, const int32_t* values,
                   int32_t* inverse, const Stream& stream) {
  if (windows.count == 0) return;
  const Divider tiles_per_row(ceil_div<int64_t>(keys.length, kTilePairs));
  stream.launch<sort_into_windows, kThreads>(keys.rows * tiles_per_row.divisor, kSharedBytes,
                                             windows, values, keys.length, tiles_per_row);
  if (!windows.is_sorted_twice) {
    return stream.launch<write_panes, kThreads>(keys.rows * windows.panes, kSharedBytes, windows,
                                                inverse, keys.length, Divider(windows.panes));
  }
  const uint32_t all = keys.rows * windows.count;
  const int steps = (kTilesPerPane + 1) << (windows.bits - Windows::kPaneBits);
  stream.launch<sort_and_write_panes, kThreads>(int64_t{all + 1} * steps, kSharedBytes, windows,
                                                inverse, keys.length, all, Divider(windows.count),
                                                Divider(steps));
}

}  // namespace baracuda::cuda
