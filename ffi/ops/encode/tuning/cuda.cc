#include "cuda/encode_elements.h"
#include "cuda/key_tiles.h"
#include "ops/encode/encode.h"

namespace baracuda {

void tune_for_cuda(Planned<EncodePlan>& planned, Workspace& workspace) {
  EncodePlan& plan = planned.plan;
  plan.merge_parts();
  if (plan.parts > 1) {
    plan.kernel = EncodePlan::Kernel::kElements;
    planned.summary.vector_bytes = plan.key_bytes();
    plan.workspace = workspace.take<uint64_t>(cuda::element_status_bytes(plan));
    return;
  }
  planned.summary.vector_bytes = cuda::key_vector_bytes(plan);
  plan.heads_per_round = cuda::heads_per_round(plan);
  const int64_t rows = plan.length > 0 ? cuda::rows_that_fit(plan) : 0;
  if (rows == 0) {
    plan.kernel = EncodePlan::Kernel::kChainedTiles;
    return plan.cut_into_chains(cuda::tile_capacity(plan), cuda::kKeyAlignment, workspace);
  }
  plan.kernel = EncodePlan::Kernel::kPackedRows;
  plan.rows_per_tile = static_cast<int>(rows);
  plan.num_tiles = check_block_count(ceil_div(plan.rows, rows));
}

}  // namespace baracuda
