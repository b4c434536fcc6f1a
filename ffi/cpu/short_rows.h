#pragma once

#include "cpu/threads.h"
#include "ops/encode/encode.h"

namespace baracuda::cpu {

// Sorting by insertion pays for shorter rows than the rest does.
inline constexpr int kMaxShortRow = 16, kMaxShortSortedRow = 8;

// Whether the rows are so short that setting up vectors for each would be most of the work.
inline bool has_short_rows(const EncodePlan& plan) {
  return 0 < plan.length && plan.length <= (plan.sorts ? kMaxShortSortedRow : kMaxShortRow) &&
         plan.size <= 64;
}

void encode_short_rows(const EncodePlan& plan, const Threads& threads);

}  // namespace baracuda::cpu
