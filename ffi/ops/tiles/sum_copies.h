// Plans repeat's gradient.
//
// A block adds a group of a tile's copies element by element, then *folds* the repeated axes
// inside the tile. Where there are too few tiles to occupy the machine, several groups write
// partial sums to the workspace and a second pass adds those in order.

#pragma once

#include "ops/tiles/tiling.h"

namespace baracuda {

// A tile's accumulators have to fit in a block's registers.
constexpr int sum_tile_elements(int width) { return least(16 * 1024 / width, 8 * 1024); }

struct SumCopiesPlan {
  // A complex number is two elements.
  DType dtype;
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes;
  int64_t result_size;
  // Accumulators, [groups, result_size], or null with a single group.
  std::byte* partials;

  Tiling tiling;
  CopyGroups groups;
  uint32_t num_blocks;

  // Whether a block takes all of a tile's copies as they are, without adding them first.
  bool only_folds;
  // Element `i` of a tile's result is the sum over `j` of tile[first_term(i) + next_term(j)].
  TileMap first_term;
  TileMap next_term;
  int num_terms;
  // The length of the innermost axis if it is kept, else 1.
  int row_length;
};

// cotangent -> result, workspace.
Planned<SumCopiesPlan> plan_sum_copies(const Call& call);

}  // namespace baracuda
