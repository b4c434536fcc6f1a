// Where a block writes its runs: pointers into the three results that have an entry for each slot.

#pragma once

#include "base/encoding.h"
#include "cuda/vectors.cuh"

namespace baracuda::cuda {

template <class Key>
JB_DEVICE Key padding_of(const Encoding& encoding, int64_t row) {
  const std::byte* fill = encoding.fill.of_row(row);
  if (encoding.merged == 1) return load<Key>(fill);
  uint64_t part = 0;
  visit_width<8>(encoding.fill.width, [&]<class Part>(Part) { part = load<Part>(fill); });
  return static_cast<Key>(encoding.each_part(part));
}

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
