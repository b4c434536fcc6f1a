// Where a block writes its runs: pointers into the three results that have an entry for each slot.

#pragma once

#include "base/encoding.h"
#include "cuda/block.cuh"

namespace baracuda::cuda {

// All three point at the slot `first`. `index` is null unless it was asked for.
template <class Key>
struct SlotWriter {
  Key* values;
  int32_t *counts, *index;

  JB_DEVICE SlotWriter(const Encoding& encoding, int64_t first)
      : values(reinterpret_cast<Key*>(encoding.values) + first),
        counts(encoding.counts + first),
        index(encoding.index + (encoding.index ? first : 0)) {}
};

}  // namespace baracuda::cuda
