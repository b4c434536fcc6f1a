// Plans repeat's gradient.
//
// A block adds a group of a tile's copies element by element, then *folds* the repeated axes
// inside the tile. Where there are too few tiles to occupy the machine, several groups write
// partial sums to the workspace and a second pass adds those in order.
//
//   copies   abcabc + abcabc + abcabc
//   fold     abc + abc

#pragma once

#include "ops/tiles/tiling.h"

namespace baracuda {

// A tile's accumulators have to fit in the registers of this many CUDA threads.
inline constexpr int kSumThreads = 256;
constexpr int sum_tile_elements(int width) { return least(16 * 1024 / width, 8 * 1024); }

// The CUDA block that only folds.
inline constexpr int kFoldThreads = 128;
// The results that a CUDA thread folds at once. Terms of one or two bytes are bound by
// instructions, and take one of the larger numbers.
inline constexpr int kFoldedAtOnce = 4, kFewerNarrowAtOnce = 6, kMoreNarrowAtOnce = 8;

// Each `lanes` neighbouring lanes of a fold start `terms` further on than those before them.
struct Stagger {
  Divider lanes;
  int terms;
};

// How a CUDA block divides a fold among its threads, and where the terms are in shared memory.
struct FoldLayout {
  // Threads that make different results, threads that share each, and results for each thread.
  int lanes, depth, at_once;
  int term_bytes;
  // The copies of the tile, and the bytes from one to the next.
  int copies, stage;
  Stagger stagger;
};

struct SumCopiesPlan {
  enum class Kernel { kNone, kSumTiles, kFoldTiles };
  static constexpr std::string_view kKernelNames[] = {"none", "sum_tiles", "fold_tiles"};

  Kernel kernel;
  // A complex number is two elements.
  DType dtype;
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes;
  int64_t result_size;
  // Accumulators, [groups, result_size], or null with a single group.
  std::byte* partials;
  // The groups that the workspace has room for.
  int64_t max_groups;

  Tiling tiling;
  CopyGroups groups;
  uint32_t num_blocks;

  // Element `i` of a tile's result is the sum over `j` of tile[first_term(i) + next_term(j)].
  TileMap first_term;
  TileMap next_term;
  int num_terms;
  // The length of the innermost axis if it is kept, else 1.
  int row_length;

  // On CUDA: the fold, and the copies that `sum_tiles` loads while it adds as many.
  FoldLayout fold;
  int batch;

  bool has_partials() const { return groups.count.divisor > 1; }

  // The groups that make at most `blocks` blocks of these tiles, or one for each tile.
  CopyGroups groups_for(const Tiling& tiles, int64_t blocks) const {
    return {tiles.num_copies, least(blocks / tiles.num_tiles, max_groups)};
  }

  // Sets the tiles, their groups and their terms.
  void divide(const TiledAxes& tiled, CopyGroups copy_groups);
};

// cotangent -> result, workspace.
Planned<SumCopiesPlan> plan_sum_copies(const Call& call);

// These choose the kernel and its tiles. `axes` are merged, and `call` is not empty.
void tune_for_cpu(SumCopiesPlan& plan, std::span<const Axis> axes, const Call& call);
void tune_for_cuda(SumCopiesPlan& plan, std::span<const Axis> axes, const Call& call);

namespace cpu {
void run(const SumCopiesPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const SumCopiesPlan& plan, const Stream& stream);
}

}  // namespace baracuda
