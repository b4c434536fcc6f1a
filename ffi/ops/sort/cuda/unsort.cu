// Takes a value of each sorted key back to the key's place, in a row that the cache cannot hold.
//
// Writing them straight there would make memory read and write a sector for each. So they are first
// sorted by the window that their place lies in, and the windows are then written one after the
// other. A row has every place once, so where each window's pairs go is known. Their order within
// it changes from run to run, and does not matter.

#include "cuda/scan.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = Passes::kMaxWindows, kEach = 16, kTilePairs = kThreads * kEach;

struct Tile {
  int64_t row_start;
  uint32_t row;
  int column, count;

  JB_DEVICE Tile(int length, Divider tiles_per_row) : row(blockIdx.x) {
    column = tiles_per_row.take_digit(row) * kTilePairs;
    count = least(length - column, kTilePairs);
    row_start = int64_t{row} * length;
  }
};

__global__ void __launch_bounds__(kThreads, 4)
    sort_into_windows(const __grid_constant__ Passes passes, const int32_t* values, int length,
                      Divider tiles_per_row) {
  __shared__ uint2 sorted[kTilePairs];
  __shared__ uint32_t starts[kThreads], offsets[kThreads];
  const Tile tile(length, tiles_per_row);
  const int own = ceil_div<uint32_t>(most(tile.count - thread_index(), 0), kThreads);
  const int64_t first = tile.row_start + tile.column + thread_index();
  uint2 pairs[kEach];
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i >= own) break;
    pairs[i].x = passes.places[0][first + i * kThreads];
    pairs[i].y =
        values ? values[first + i * kThreads] : tile.column + thread_index() + i * kThreads;
  }
  starts[thread_index()] = 0;
  __syncthreads();
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i < own) atomicAdd(starts + (pairs[i].x >> passes.window_bits), 1);
  }
  __syncthreads();

  // A thread reserves room for the tile's pairs of one window.
  const uint32_t window = thread_index(), count = starts[window];
  const uint32_t earlier =
      count ? atomicAdd(passes.window_sizes + tile.row * passes.windows + window, count) : 0;
  const uint32_t start = starts[window] = scan<kThreads>(count, Add{}).before;
  __syncthreads();
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i < own) sorted[atomicAdd(starts + (pairs[i].x >> passes.window_bits), 1)] = pairs[i];
  }
  offsets[window] = (window << passes.window_bits) + earlier - start;
  __syncthreads();

  uint2* to = reinterpret_cast<uint2*>(passes.words[1]) + tile.row_start;
#pragma unroll 4
  for (int slot = thread_index(); slot < tile.count; slot += kThreads) {
    const uint2 pair = sorted[slot];
    to[offsets[pair.x >> passes.window_bits] + slot] = pair;
  }
}

__global__ void __launch_bounds__(kThreads)
    write_windows(const uint2* pairs, int32_t* inverse, int length, Divider tiles_per_row) {
  constexpr int kBatch = 4;
  const Tile tile(length, tiles_per_row);
  pairs += tile.row_start + tile.column;
  JB_NO_UNROLL
  for (int first = thread_index(); first < tile.count; first += kBatch * kThreads) {
    uint2 batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k)
      batch[k] = __ldcs(pairs + least(first + k * kThreads, tile.count - 1));
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * kThreads < tile.count) inverse[tile.row_start + batch[k].x] = batch[k].y;
    }
  }
}

}  // namespace

void launch_unsort(const SortKeys& keys, const Passes& passes, const int32_t* values,
                   int32_t* inverse, const Stream& stream) {
  if (passes.windows == 0) return;
  const Divider tiles_per_row(ceil_div<int64_t>(keys.length, kTilePairs));
  const int64_t tiles = keys.rows * tiles_per_row.divisor;
  stream.launch<sort_into_windows, kThreads>(tiles, 0, passes, values, keys.length, tiles_per_row);
  stream.launch<write_windows, kThreads>(tiles, 0, reinterpret_cast<const uint2*>(passes.words[1]),
                                         inverse, keys.length, tiles_per_row);
}

}  // namespace baracuda::cuda
