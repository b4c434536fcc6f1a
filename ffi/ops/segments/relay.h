// What the plans of the scan and the softmax have in common. Their result has the shape of their
// operand, so on CUDA a block needs the state of its first segment's earlier pieces while it runs.
// The blocks pass those on in a *relay*.

#pragma once

#include "ops/segments/slices.h"

namespace baracuda {

struct RelayPlan : SlicesPlan {
  // The part of the workspace that is cleared before the blocks start. It begins with the counter
  // that numbers them.
  uint64_t* counter;
  int64_t cleared_bytes;
  // For each boundary and feature, a word for every four bytes of the state.
  uint64_t* relay_words;

  // Checks and describes a call that has `count` operands of the result's type, then the counts,
  // and then the starts if the attribute `starts` says so.
  Summary check_arrays(const Call& call, int count);
};

}  // namespace baracuda
