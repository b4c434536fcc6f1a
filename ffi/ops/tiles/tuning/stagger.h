// Spreads the reads of a fold on CUDA over the banks of shared memory.
//
// The lanes of a warp read the same term of neighbouring results, and some strides put many of them
// on one bank. Lanes that start on different terms are spread out, or brought together if they were
// spread before. No formula tells which, so the choices are played through.

#pragma once

#include "ops/tiles/sum_copies.h"

namespace baracuda {

// `plan` has its fold's layout, and `inner` holds the axes of its tile. The answer follows from the
// shapes alone, since it sets the order of the additions.
Stagger choose_stagger(const SumCopiesPlan& plan, std::span<const Axis> inner);

}  // namespace baracuda
