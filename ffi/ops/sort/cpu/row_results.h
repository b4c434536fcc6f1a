// One row of each result of `unique`.

#pragma once

#include "cpu/run_heads.h"
#include "ops/sort/cpu/packing.h"

namespace baracuda::cpu {

struct RowResults {
  RowResults(const SortPlan& plan, int64_t row)
      : size(plan.size),
        parts(plan.parts),
        width(plan.key_bytes()),
        values(plan.values + row * size * parts * width),
        counts(plan.counts + row * size),
        index(plan.index ? plan.index + row * size : nullptr),
        inverse(plan.inverse ? plan.inverse + row * plan.length : nullptr) {}

  // How many of `runs` runs from `slot` on have a slot.
  int with_slots(int slot, int runs) const { return std::clamp(size - slot, 0, runs); }

  // Writes the values and the index of the slots from `slot` on, whose heads are at `places`.
  void write_heads(const std::byte* keys, const int* places, int count, int slot) const {
    if (count == 0) return;
    if (index) std::copy_n(places, count, index + slot);
    visit_width<8>(width, [=, parts = ptrdiff_t{parts}, values = values]<class Key>(Key) {
      const Key* from = reinterpret_cast<const Key*>(keys);
      Key* to = reinterpret_cast<Key*>(values) + slot * parts;
      if (parts == 1) {
        for (int i = 0; i < count; ++i) to[i] = from[places[i]];
      } else {
        for (int i = 0; i < count; ++i) copy_key(from + places[i] * parts, parts, to + i * parts);
      }
    });
  }

  int size, parts, width;
  std::byte* values;
  int32_t *counts, *index, *inverse;
};

}  // namespace baracuda::cpu
