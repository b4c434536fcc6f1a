// Sorts a short row for `unique` on the CPU.

#pragma once

#include "ops/sort/sort.h"

namespace baracuda::cpu {

// Writes the keys of `row` to `sorted`, in the order of their ordinals.
void sort_row(const SortPlan& plan, int64_t row, void* sorted);

}  // namespace baracuda::cpu
