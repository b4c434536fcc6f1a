// Sorts a short row on the CPU, with a sorting network.

#pragma once

#include "ops/sort/sort.h"

namespace baracuda::cpu {

// Writes the keys of `row` to `sorted`, in the order of their ordinals.
void sort_row(const SortPlan& plan, int64_t row, void* sorted);

// Sorts unsigned integers, of kMaxSortedBytes at most.
void sort_by_network(uint32_t* items, int count);
void sort_by_network(uint64_t* items, int count);

}  // namespace baracuda::cpu
