#include "cuda/key_tiles.h"
#include "ops/sort/sort.h"

namespace baracuda {

void tune_for_cuda(Planned<SortPlan>& planned) {
  SortPlan& plan = planned.plan;
  planned.summary.vector_bytes = cuda::key_vector_bytes(plan);
  plan.kernel = SortPlan::Kernel::kPackedRows;
  plan.heads_per_round = cuda::heads_per_round(plan);
  // The rows, filled up to a power of two, have to fit in the block's registers as ordinals.
  const int64_t ordinals = cuda::kKeyTileBytes / ordinal_bytes(plan.key_bytes());
  plan.rows_per_tile =
      int(std::clamp<int64_t>(cuda::rows_that_fit(plan), 1, ordinals >> plan.levels));
}

}  // namespace baracuda
