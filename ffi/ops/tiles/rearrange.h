// Plans flip and repeat, which are one kernel: read a tile, rearrange it, and write its copies.

#pragma once

#include "ops/tiles/tiling.h"

namespace baracuda {

// The usual size of a tile, and the largest on the CPU.
inline constexpr int kRearrangeTileBytes = 16 * 1024;

// Equal parts of a tile of single bytes, each some steps along its outermost axis, for which a CUDA
// block evaluates the map only once.
struct Bands {
  static constexpr int kMaxCount = 8;

  int count, size;
  // From band to band: in the source, and in shared memory, where each starts on a vector.
  int source_stride, pitch;
};

struct RearrangePlan {
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes;
  // What the tiling counts as an element: the widest piece that moves whole.
  int unit_bytes;
  // Then each block exchanges a tile with its mirror image.
  bool in_place;
  // Whether blocks do little but write copies.
  bool mostly_writes;

  Tiling tiling;
  CopyGroups groups;
  uint32_t num_blocks;
  // From a position in the largest tile to its source.
  TileMap map;
  // Unused unless there are several.
  Bands bands;
  // The length of the tile's innermost axis, or 0 where the CPU does better with byte shuffles.
  int row_length;

  // What to add to the map's offsets: a reversed tile that is shorter starts earlier.
  JB_INLINE int map_correction(const Tile& tile) const {
    return tiling.cut_kind == AxisKind::kReversed ? tile.small.size - tiling.max_small : 0;
  }
};

// x -> result, with the negative axes to reverse in the attribute `axes`.
Planned<RearrangePlan> plan_flip(const Call& call);

// x -> result, of equal rank.
Planned<RearrangePlan> plan_repeat(const Call& call);

}  // namespace baracuda
