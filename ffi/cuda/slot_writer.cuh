#pragma once

#include "base/encoding.h"
#include "cuda/block.cuh"

namespace baracuda::cuda {

// An encoding's results from one slot on.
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
