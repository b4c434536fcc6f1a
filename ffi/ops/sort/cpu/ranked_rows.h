// `unique` of rows so short that finding each one's range would be most of the work.
//
// Comparing all pairs of a row's keys gives each its place in the sorted row, with no branch that
// depends on the keys. A group of rows is read, padded and given its values at once.

#pragma once

#include "ops/sort/sort.h"

namespace baracuda::cpu {

// The rows have up to kMaxInsertedLength keys each, and are a group of `for_each_group`.
void encode_by_ranking(const SortPlan& plan, int64_t first_row, int rows);

}  // namespace baracuda::cpu
