// Plans flip and repeat, which are one kernel: read a tile, rearrange it, and write its copies.

#pragma once

#include "ops/tiles/tiling.h"

namespace baracuda {

// The usual size of a tile, and the largest on the CPU.
inline constexpr int kRearrangeTileBytes = 16 * 1024;

// Equal parts of a tile of single bytes, each some steps along its outermost axis. They are
// rearranged alike, so a CUDA block evaluates the map for the first and reuses it for the others.
struct Bands {
  static constexpr int kMaxCount = 8;

  int count, size;
  // From band to band: in the source, and in shared memory, where each starts on a vector.
  int source_stride, pitch;
};

struct RearrangePlan {
  enum class Kernel {
    kNone,
    kExchangeTiles,
    kRearrangeTiles,
    kRearrangeBands,
    kCopyTiles,
    kGatherRows,
    kShuffleTiles
  };
  static constexpr std::string_view kKernelNames[] = {
      "none",       "exchange_tiles", "rearrange_tiles", "rearrange_bands",
      "copy_tiles", "gather_rows",    "shuffle_tiles"};

  Kernel kernel;
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes, result_bytes;
  // What the tiling counts as an element: the widest piece that moves whole.
  int unit_bytes;

  Tiling tiling;
  CopyGroups groups;
  uint32_t num_blocks;
  // From a position in the largest tile to its source.
  TileMap map;

  // On CUDA: the bands of their kernel, and the shared memory that a block takes at least.
  Bands bands;
  int reserved_bytes;
  // On the CPU: the length of the tile's innermost axis, or 0 where byte shuffles do better.
  int row_length;

  // Sets the tiles, and gives each block about `group_bytes` of a tile's copies.
  void divide(const TiledAxes& tiled, int64_t group_bytes);

  // What to add to the map's offsets: a reversed tile that is shorter starts earlier.
  JB_INLINE int map_correction(const Tile& tile) const {
    return tiling.cut_kind == AxisKind::kReversed ? tile.small.size - tiling.max_small : 0;
  }
};

// x -> result, with the negative axes to reverse in the attribute `axes`.
Planned<RearrangePlan> plan_flip(const Call& call);

// x -> result, of equal rank.
Planned<RearrangePlan> plan_repeat(const Call& call);

// These choose the kernel and its tiles. `axes` are merged, and count units. `call` is not empty.
void tune_for_cpu(RearrangePlan& plan, std::span<const Axis> axes, const Call& call);
void tune_for_cuda(RearrangePlan& plan, std::span<const Axis> axes, const Call& call);

namespace cpu {
void run(const RearrangePlan& plan, const Threads& threads);
}
namespace cuda {
void run(const RearrangePlan& plan, const Stream& stream);
}

}  // namespace baracuda
