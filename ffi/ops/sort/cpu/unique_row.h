// `unique` of one row on the CPU, at any length and with any option.

#pragma once

#include "cpu/team.h"
#include "ops/sort/sort.h"

namespace baracuda::cpu {

// `scratch` has `plan.scratch_words`.
void unique_row(const SortPlan& plan, int64_t row, uint64_t* scratch, const Team& team);

}  // namespace baracuda::cpu
