#include "cpu/run_heads.h"
#include "cpu/short_rows.h"
#include "ops/encode/encode.h"

namespace baracuda {
namespace {

// Up to this length, a group of rows without branches beats a row's bit masks.
constexpr int kMaxShortRow = 16;
// More padding than this is shared among threads, as a chain's is.
constexpr int kMaxRowSlots = 2 * cpu::kMaxTileKeys;
// Tiles start on whole vectors of any key.
constexpr int kTileAlignment = kVectorBytes;

}  // namespace

void tune_for_cpu(Planned<EncodePlan>& planned, Workspace& workspace) {
  EncodePlan& plan = planned.plan;
  if (plan.length == 0 || plan.length > cpu::kMaxTileKeys || plan.size > kMaxRowSlots) {
    plan.kernel = EncodePlan::Kernel::kChainedTiles;
    plan.cut_into_chains(cpu::kMaxTileKeys, kTileAlignment, workspace);
  } else {
    const bool is_short = plan.length <= kMaxShortRow && plan.size <= cpu::kMaxShortRowSlots;
    plan.kernel = is_short ? EncodePlan::Kernel::kShortRows : EncodePlan::Kernel::kEachRow;
  }
  if (plan.parts > 1) plan.kernel = EncodePlan::Kernel::kParts;
}

}  // namespace baracuda
