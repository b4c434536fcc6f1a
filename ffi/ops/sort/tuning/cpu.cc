#include "cpu/short_rows.h"
#include "cpu/team.h"
#include "ops/sort/group.h"
#include "ops/sort/sort.h"

namespace baracuda {
namespace {

// Whether more threads can work on one row than there are rows.
bool is_shared(int64_t rows, int length) { return rows < cpu::Team::most_tiles(length); }

// Two words for each key hold two copies of it with its place. `is_narrow` says that one will do.
template <class Plan>
void take_scratch(Plan& plan, int64_t rows, int length, bool is_narrow, Workspace& workspace) {
  const bool on_stack = length <= kMaxShortSort;
  plan.scratch_words = (is_narrow && !on_stack ? 1 : 2) * int64_t{length};
  if (!on_stack) plan.scratch = workspace.take<uint64_t>(rows * plan.scratch_words * 8);
}

}  // namespace

void tune_for_cpu(Planned<SortPlan>& planned, Workspace& workspace) {
  using Kernel = SortPlan::Kernel;
  SortPlan& plan = planned.plan;
  const bool is_short = plan.length <= kMaxInsertedLength && plan.size <= cpu::kMaxShortRowSlots;
  if (plan.fits_network() && !plan.is_masked && !plan.needs_places()) {
    plan.kernel = is_short ? Kernel::kShortRows : Kernel::kEachRow;
    return;
  }
  if (is_short) {
    plan.kernel = Kernel::kRankedRows;
    return;
  }
  plan.kernel = is_shared(plan.rows, plan.length) ? Kernel::kLongRows : Kernel::kEachRowByDigits;
  // In a long row, keys of one byte are always counted, and never sorted.
  const bool is_narrow = plan.parts == 1 && plan.key_bytes() <= (plan.needs_places() ? 1 : 4);
  take_scratch(plan, plan.rows, plan.length, is_narrow, workspace);
}

void tune_for_cpu(GroupPlan& plan, Workspace& workspace) {
  using Kernel = GroupPlan::Kernel;
  const SortKeys& keys = plan.keys;
  plan.kernel = is_shared(keys.rows, keys.length) ? Kernel::kLongRows : Kernel::kEachRow;
  take_scratch(plan, keys.rows, keys.length, keys.width == 1, workspace);
}

}  // namespace baracuda
