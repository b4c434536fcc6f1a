// The kernels of a `Census`. Atomics add the keys to their cells, and the cells that have any are
// then listed. All its sums are of integers, so their order does not matter.

#include "cuda/look_back.cuh"
#include "cuda/scan.cuh"
#include "cuda/vectors.cuh"
#include "ops/sort/cuda/box.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kEach = Census::kTileCells / kThreads;

// Calls `use(keys)` with the keys as `BoxedKeys` of their parts' type.
template <class Use>
JB_DEVICE void visit_keys(const Encoding& encoding, const Census& census, Use use) {
  visit_width<8>(encoding.fill.width,
                 [&]<class Part>(Part) { use(BoxedKeys<Part>(encoding, *census.box)); });
}

JB_DEVICE uint32_t* cells_of_row(const Census& census, int64_t row) {
  return census.table + row * census.box->cells * census.box->pitch;
}

// The cells of a thread's keys in one tile of a row. Those lie kThreads apart.
struct OwnCells {
  // Of the first key.
  uint32_t column;
  int count;
  uint32_t cells[kEach], masked = 0;

  JB_DEVICE OwnCells(const Encoding& encoding, const Census& census, int64_t row, uint32_t tile)
      : column(tile + thread_index()),
        count(ceil_div<uint32_t>(most<int>(encoding.length - column, 0), kThreads)) {
    const int64_t first = row * encoding.length + column;
    visit_keys(encoding, census,
               [&](auto keys) { keys.find_cells(first, kThreads, count, cells); });
    if (!encoding.where) return;
    JB_UNROLL
    for (int i = 0; i < kEach; ++i)
      masked |= uint32_t{i < count && !encoding.where[first + i * kThreads]} << i;
  }

  JB_DEVICE bool is_kept(int i) const { return i < count && !(masked >> i & 1); }
};

__global__ void __launch_bounds__(kThreads, 4)
    find_box(const __grid_constant__ Encoding encoding, const __grid_constant__ Census census) {
  visit_width<8>(encoding.fill.width,
                 [&]<class Part>(Part) { survey<kThreads, Part>(encoding, census); });
}

// It also gives the verdict.
__global__ void __launch_bounds__(kThreads)
    clear_cells(const __grid_constant__ Census census, int64_t rows, int parts) {
  uint64_t cells = 1;
  for (int part = 0; part < parts && cells <= census.capacity; ++part)
    cells *= extent_of(*census.box, part);
  if (cells > census.capacity) return;
  constexpr uint32_t kLineWords = kLineBytes / sizeof(uint32_t);
  uint32_t pitch = census.cell_words;
  while (pitch < kLineWords && cells * pitch * 2 <= census.spread) pitch *= 2;
  if (blockIdx.x == 0 && thread_index() == 0) census.box->cells = cells, census.box->pitch = pitch;
  const int64_t vectors = ceil_div<int64_t>(rows * cells * pitch * sizeof(uint32_t), kVectorBytes);
  for (int64_t i = blockIdx.x * kThreads + thread_index(); i < vectors; i += gridDim.x * kThreads)
    reinterpret_cast<Vector*>(census.table)[i] = {};
}

// Atomics on one address take turns. So a block keeps some cells *near*, in shared memory: those
// that come first, which the frequent ones all but surely do.
__global__ void __launch_bounds__(kThreads, 4)
    count_cells(const __grid_constant__ Encoding encoding, const __grid_constant__ Census census,
                Divider blocks_per_row) {
  constexpr int kNearBits = Census::kNearBits, kNear = Census::kNear;
  constexpr uint32_t kVacant = ~0u;
  __shared__ uint32_t near_cells[kNear], near_counts[kNear], near_firsts[kNear];
  if (census.box->cells == 0) return;
  for (int i = thread_index(); i < kNear; i += kThreads)
    near_cells[i] = kVacant, near_counts[i] = near_firsts[i] = 0;
  __syncthreads();

  uint32_t row = blockIdx.x;
  const uint32_t own = blocks_per_row.take_digit(row);
  uint32_t* const table = pinned(cells_of_row(census, row));
  const uint32_t pitch = census.box->pitch;
  const auto add = [&](uint32_t* count, uint32_t* first, uint32_t keys, uint32_t not_column) {
    atomicAdd(count, keys);
    if (encoding.index) atomicMax(first, not_column);
  };
  const auto add_to_table = [&](uint32_t cell, uint32_t keys, uint32_t not_column) {
    uint32_t* const words = table + cell * pitch;
    add(words, words + 1, keys, not_column);
  };
  JB_NO_UNROLL
  for (uint32_t tile = own * Census::kTileCells; tile < encoding.length;
       tile += blocks_per_row.divisor * Census::kTileCells) {
    const OwnCells keys(encoding, census, row, tile);
    JB_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (!keys.is_kept(i)) continue;
      const uint32_t cell = keys.cells[i], not_column = ~(keys.column + i * kThreads);
      // Neighbouring cells never collide, and those a power of two apart seldom.
      const uint32_t at = (cell + (cell >> kNearBits) * 1265) % kNear;
      const uint32_t held = atomicCAS(near_cells + at, kVacant, cell);
      if (held == cell || held == kVacant) {
        add(near_counts + at, near_firsts + at, 1, not_column);
      } else {
        add_to_table(cell, 1, not_column);
      }
    }
  }
  __syncthreads();
  for (int i = thread_index(); i < kNear; i += kThreads) {
    if (near_cells[i] != kVacant) add_to_table(near_cells[i], near_counts[i], near_firsts[i]);
  }
}

// Writes the runs of a tile of cells, and replaces each one's count by its slot.
__global__ void __launch_bounds__(kThreads, 5)
    list_cells(const __grid_constant__ Encoding encoding, const __grid_constant__ Census census) {
  __shared__ uint32_t earlier_runs;
  __shared__ uint16_t listed[Census::kTileCells];
  const uint32_t cells = census.box->cells, tiles_per_row = ceil_div(cells, Census::kTileCells);
  if (blockIdx.x >= encoding.rows * tiles_per_row) return;
  const uint32_t tile = take_ticket(census.statuses), row = tile / tiles_per_row,
                 number = tile % tiles_per_row;
  const uint32_t begin = number * Census::kTileCells, words = census.box->pitch;
  uint32_t* const table = pinned(cells_of_row(census, row) + begin * words);

  // A warp has a stretch of the tile.
  const uint32_t first = (threadIdx.x - lane()) * kEach + lane();
  const uint32_t* const own_cells = pinned(table + first * words);
  const int left = cells - begin - first, step = kWarpSize * words;
  uint32_t counts[kEach], filled = 0;
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) counts[i] = i * kWarpSize < left ? own_cells[i * step] : 0;
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) filled |= least(counts[i], 1) << i;
  const Scanned runs = scan_sum<kThreads>(__popc(filled));
  uint64_t* const status = census.statuses + 1 + tile;
  if (thread_index() == 0 && number > 0) publish(status, TileStatus::kOfTile, {int(runs.total), 0});
  uint32_t rank = uniform(runs.before);
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    const uint32_t mask = __ballot_sync(kAllLanes, filled >> i & 1);
    if (filled >> i & 1) listed[rank + __popc(mask & lanes_below())] = first + i * kWarpSize;
    rank += __popc(mask);
  }
  if (thread_index() < kWarpSize) {
    const int found = pass_on(status, number, {int(runs.total), 0}).runs;
    if (thread_index() == 0) earlier_runs = found;
    if (thread_index() == 0 && number + 1 == tiles_per_row)
      encoding.num_runs[row] = found + runs.total;
  }
  __syncthreads();

  const uint32_t size = encoding.size, earlier = earlier_runs;
  const int64_t first_slot = int64_t{row} * size + earlier;
  const int kept = least<int>(runs.total, size - earlier);
#pragma unroll 4
  for (int i = thread_index(); i < runs.total; i += kThreads) {
    uint32_t* const cell = table + listed[i] * words;
    if (i < kept) encoding.counts[first_slot + i] = cell[0];
    if (i < kept && encoding.index) encoding.index[first_slot + i] = ~cell[1];
    if (encoding.inverse) cell[0] = least(earlier + i, size);
  }
  visit_keys(encoding, census, [&]<class Part>(BoxedKeys<Part> keys) {
    Part* const values = pinned(reinterpret_cast<Part*>(encoding.values) + first_slot * keys.parts);
    // A thread stays with one part.
    const uint32_t part = threadIdx.x % keys.parts, step = kThreads / keys.parts;
    const Divider extent(keys.extent(part)), stride(keys.stride(part));
    const Part lowest = keys.lowest(part);
    const int end = threadIdx.x < step * keys.parts ? kept : 0;
#pragma unroll 4
    for (int i = threadIdx.x / keys.parts; i < end; i += step) {
      uint32_t higher = stride.divide(begin + listed[i]);
      values[i * keys.parts + part] = lowest + extent.take_digit(higher);
    }
  });
}

// Pads the slots, and looks up the inverse.
__global__ void __launch_bounds__(kThreads, 4)
    finish_census(const __grid_constant__ Encoding encoding, const __grid_constant__ Census census,
                  Divider blocks_per_row) {
  if (census.box->cells == 0) return;
  uint32_t row = blockIdx.x;
  const uint32_t own = blocks_per_row.take_digit(row), threads = blocks_per_row.divisor * kThreads;
  const int runs = least(encoding.num_runs[row], encoding.size), unused = encoding.size - runs;
  const int64_t first_slot = int64_t{row} * encoding.size + runs;
  const auto pad = [&]<class T>(T* array, int64_t count, T value) {
    for (int64_t i = own * kThreads + thread_index(); i < count; i += threads) array[i] = value;
  };
  pad(encoding.counts + first_slot, unused, 0);
  if (encoding.index) pad(encoding.index + first_slot, unused, encoding.length);
  visit_keys(encoding, census, [&]<class Part>(BoxedKeys<Part> keys) {
    pad(reinterpret_cast<Part*>(encoding.values) + first_slot * keys.parts,
        int64_t{unused} * keys.parts, load<Part>(encoding.fill.of_row(row)));
  });

  if (!encoding.inverse) return;
  const uint32_t pitch = census.box->pitch;
  const uint32_t* const table = pinned(cells_of_row(census, row));
  JB_NO_UNROLL
  for (uint32_t tile = own * Census::kTileCells; tile < encoding.length; tile += threads * kEach) {
    const OwnCells keys(encoding, census, row, tile);
    int slots[kEach];
    JB_UNROLL
    for (int i = 0; i < kEach; ++i)
      slots[i] = keys.is_kept(i) ? table[keys.cells[i] * pitch] : encoding.size;
    int32_t* const inverse =
        pinned(encoding.inverse + int64_t{row} * encoding.length + keys.column);
    JB_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (i < keys.count) inverse[i * kThreads] = slots[i];
    }
  }
}

}  // namespace

void launch_census(const Encoding& encoding, const Census& census, const Stream& stream) {
  if (census.capacity == 0) return;
  const int64_t rows = encoding.rows;
  const Divider blocks_per_row(least(ceil_div<int64_t>(census.blocks, rows),
                                     ceil_div<int64_t>(encoding.length, Census::kTileCells)));
  stream.launch<find_box, kThreads>(census.blocks, 0, encoding, census);
  stream.launch<clear_cells, kThreads>(census.blocks, 0, census, rows,
                                       encoding.parts * encoding.merged);
  stream.launch<count_cells, kThreads>(rows * blocks_per_row.divisor, 0, encoding, census,
                                       blocks_per_row);
  stream.launch<list_cells, kThreads>(rows * ceil_div(census.capacity, Census::kTileCells), 0,
                                      encoding, census);
  stream.launch<finish_census, kThreads>(rows * blocks_per_row.divisor, 0, encoding, census,
                                         blocks_per_row);
}

}  // namespace baracuda::cuda
