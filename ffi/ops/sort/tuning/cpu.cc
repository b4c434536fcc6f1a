#include "cpu/short_rows.h"
#include "ops/sort/sort.h"

namespace baracuda {

void tune_for_cpu(Planned<SortPlan>& planned) {
  SortPlan& plan = planned.plan;
  const bool is_short = plan.length <= kMaxInsertedLength && plan.size <= cpu::kMaxShortRowSlots;
  plan.kernel = is_short ? SortPlan::Kernel::kShortRows : SortPlan::Kernel::kEachRow;
}

}  // namespace baracuda
