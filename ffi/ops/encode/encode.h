// Plans unique_consecutive, which reads each tile once, and `unique` of short rows, which sorts
// each packed row before it looks for runs.
//
// Short rows are *packed*, several whole ones to a tile. A long row is a *chain* of tiles, each of
// which learns from its predecessors how many runs came before it.
//
// A tile in a chain pads without knowing the row's total. Each element that starts no run leaves
// one of the row's first `length` slots unused, so the tiles fill those from the back.

#pragma once

#include "base/call.h"
#include "base/equality.h"

namespace baracuda {

inline constexpr int kCudaEncodeTileBytes = 32 * 1024;
inline constexpr int kCpuEncodeTileElements = 32 * 1024;
// A CUDA tile's positions count from a multiple of this, where keys and mask are both aligned.
inline constexpr int kEncodeAlignment = 16;

// A CUDA block keeps a table of its rows in shared memory.
inline constexpr int64_t kMaxRowsPerTile = 1024;

// The rows that are sorted: their ordinals, of four or eight bytes each, and their slots. Stored
// programs rely on these limits, which may only grow.
inline constexpr int kMaxSortedBytes = 16 * 1024;
inline constexpr int kMaxSortedLength = kMaxSortedBytes / 4;
inline constexpr int kMaxSortedSize = 16 * 1024;

// What some consecutive elements of a row hold.
struct Progress {
  int runs;
  // The unmasked elements since the last run started, or all of them if none did.
  int tail;

  JB_INLINE Progress then(Progress next) const {
    return {runs + next.runs, next.runs > 0 ? next.tail : tail + next.tail};
  }
};

// One word, so that a tile publishes it with a single store. Zero means nothing yet.
struct TileStatus {
  enum State : uint32_t { kEmpty, kOfTile, kOfRowSoFar };

  uint64_t word;

  JB_INLINE static TileStatus of(State state, Progress progress) {
    return {uint64_t{state} << 62 | uint64_t(progress.runs) << 31 | uint64_t(progress.tail)};
  }
  JB_INLINE State state() const { return static_cast<State>(word >> 62); }
  JB_INLINE Progress progress() const {
    return {static_cast<int>(word >> 31 & kMaxInt32), static_cast<int>(word & kMaxInt32)};
  }
};

// The slots from `begin` up to `end`.
struct Slots {
  int begin;
  int end;
};

// A tile of a chain.
struct Link {
  uint32_t row;
  int predecessors, column, elements;
  // Where it begins in the flattened keys.
  int64_t start;
};

struct EncodePlan {
  const std::byte* keys;
  const uint8_t* where;  // Or null, like `index` and `inverse`.
  Fill fill;
  Equality equality;
  std::byte* values;
  int32_t *counts, *num_runs, *index, *inverse;

  int64_t rows;
  int length, size;
  Divider by_length, by_size;

  // Whether each row is sorted first, filled up to 2^`sort_levels` keys.
  bool sorts, is_signed;
  int sort_levels;

  // The heads that a CUDA block lists at once.
  int round_heads;
  // Zero for chains.
  int rows_per_tile;
  int tile_length;
  Divider tiles_per_row;
  uint32_t num_tiles;
  // Further blocks pad a chain's slots beyond `length`, `tile_length` each.
  Divider padders_per_row;
  uint32_t num_padders;
  // A ticket counter, then a status for each tile, all to be cleared. Null if no tile waits.
  uint64_t* workspace;

  int64_t workspace_bytes() const { return (1 + int64_t{num_tiles}) * sizeof(uint64_t); }

  JB_INLINE Link link(uint32_t tile) const {
    uint32_t row = tile;
    const int predecessors = tiles_per_row.take_digit(row), column = predecessors * tile_length;
    return {row, predecessors, column, least(tile_length, length - column),
            int64_t{row} * length + column};
  }

  // The slots padded by a chain's tile of `elements` from `column` on, with `own` runs.
  JB_INLINE Slots padding_of_tile(int column, int elements, int runs_before, int own) const {
    const int end = length - (column - runs_before);
    return {least(end - (elements - own), size), least(end, size)};
  }

  JB_INLINE Slots padding_beyond_length(uint32_t padder) const {
    const int begin = length + static_cast<int>(padder) * tile_length;
    return {begin, begin + least(size - begin, tile_length)};
  }
};

// x, fill_value[, where] -> values, counts, num_runs[, index][, inverse], workspace, with the
// attributes `equal_nan`, `index` and `inverse`.
Planned<EncodePlan> plan_encode(const Call& call);

// The same arrays and attributes, without `where`, `index` and `inverse`.
Planned<EncodePlan> plan_unique(const Call& call);

}  // namespace baracuda
