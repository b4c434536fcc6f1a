// Takes a value of each sorted key back to the key's place.
//
// Stores to scattered places are slow, and several times slower where the cache cannot hold the
// row. So the values are first sorted by the window that their place lies in. A row has every place
// once, so where each window's pairs go is known. Their order within it changes from run to run,
// and does not matter. A block then picks a pane's values from its window, and scatters them in
// shared memory. Windows of many panes are first sorted into those in the same way.

#include "cuda/scan.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = Windows::kMaxCount, kEach = 16, kTilePairs = kThreads * kEach;

constexpr int kPanePlaces = 1 << Windows::kPaneBits;

struct Tile {
  int64_t row_start;
  uint32_t row;
  int column, count;

  JB_DEVICE Tile(int length, Divider tiles_per_row, int tile_length) : row(blockIdx.x) {
    column = tiles_per_row.take_digit(row) * tile_length;
    count = least(length - column, tile_length);
    row_start = int64_t{row} * length;
  }
};

// The second time, a tile lies within one window, and its panes take the windows' part. The values
// then go to their panes in `inverse`.
template <bool kAgain>
__global__ void __launch_bounds__(kThreads, 2)
    sort_into_windows(const __grid_constant__ Windows windows, const int32_t* values,
                      int32_t* inverse, int length, Divider tiles_per_row, uint32_t* sizes,
                      int sizes_per_row) {
  if (is_needless(windows.verdict)) return;
  uint2* const sorted = reinterpret_cast<uint2*>(dynamic_shared());
  __shared__ uint32_t starts[kThreads], offsets[kThreads];
  const Tile tile(length, tiles_per_row, kTilePairs);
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
      pairs[i] = all_pairs[first + i * kThreads];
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
  const uint32_t earlier = count ? atomicAdd(sizes + tile.row * sizes_per_row + window, count) : 0;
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

__global__ void __launch_bounds__(kThreads, 3)
    write_panes(const __grid_constant__ Windows windows, int32_t* inverse, int length,
                Divider panes_per_row) {
  constexpr int kBatch = 8;
  if (is_needless(windows.verdict)) return;
  const Tile pane(length, panes_per_row, kPanePlaces);
  inverse += pane.row_start;
  uint32_t* const staged = reinterpret_cast<uint32_t*>(dynamic_shared());
  // `pair_at` gives a place, counted from the pane's start, and its value.
  const auto stage = [&](uint32_t begin, uint32_t end, auto pair_at) {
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
  };
  if (windows.is_sorted_twice) {
    const uint16_t* places = windows.pane_places + pane.row_start;
    stage(pane.column, pane.column + pane.count,
          [&](uint32_t i) { return uint2{places[i], uint32_t(inverse[i])}; });
  } else {
    const uint2* pairs = reinterpret_cast<const uint2*>(windows.pairs) + pane.row_start;
    const uint32_t span = most(1 << windows.bits, kPanePlaces), begin = pane.column & -span;
    stage(begin, least<uint32_t>(begin + span, length), [&](uint32_t i) {
      const uint2 pair = __ldcg(pairs + i);
      return uint2{pair.x - pane.column, pair.y};
    });
  }
  __syncthreads();
#pragma unroll 4
  for (int i = thread_index(); i < pane.count; i += kThreads) inverse[pane.column + i] = staged[i];
}

}  // namespace

void launch_unsort(const SortKeys& keys, const Windows& windows, const int32_t* values,
                   int32_t* inverse, const Stream& stream) {
  if (windows.count == 0) return;
  const Divider tiles_per_row(ceil_div<int64_t>(keys.length, kTilePairs));
  const Divider panes_per_row(ceil_div<int64_t>(keys.length, kPanePlaces));
  const auto sort = [&]<bool kAgain>(std::bool_constant<kAgain>, uint32_t* sizes,
                                     int sizes_per_row) {
    stream.launch<sort_into_windows<kAgain>, kThreads>(
        keys.rows * tiles_per_row.divisor, kTilePairs * sizeof(uint2), windows, values, inverse,
        keys.length, tiles_per_row, sizes, sizes_per_row);
  };
  sort(std::false_type{}, windows.sizes, windows.count);
  if (windows.is_sorted_twice)
    sort(std::true_type{}, windows.sizes + keys.rows * windows.count, panes_per_row.divisor);
  stream.launch<write_panes, kThreads>(keys.rows * panes_per_row.divisor,
                                       kPanePlaces * sizeof(uint32_t), windows, inverse,
                                       keys.length, panes_per_row);
}

}  // namespace baracuda::cuda
