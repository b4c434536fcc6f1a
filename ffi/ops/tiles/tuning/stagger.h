// Spreads the reads of a fold on CUDA over the banks of shared memory.
//
// The lanes of a warp read the same term of neighbouring results, and some strides put many of them
// on one bank. Lanes that start on different terms are spread out, or brought together if they were
// spread before. No formula tells which, so the choices are played through.

#pragma once

#include "ops/tiles/sum_copies.h"

namespace baracuda {

// How a block shares out a fold, and where the terms are.
struct FoldLayout {
  // Threads that make different results, threads that share each, and results for each thread.
  int lanes, depth, at_once;
  int term_bytes;
  // The copies of the tile, and the bytes from one to the next.
  int copies, stage;
};

// Each `lanes` neighbouring lanes start `terms` further on than those before them.
struct Stagger {
  Divider lanes;
  int terms;
};

// It follows from the shapes alone, since it sets the order of the additions.
Stagger choose_stagger(const SumCopiesPlan& plan, const FoldLayout& layout);

}  // namespace baracuda
