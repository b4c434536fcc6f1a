// `unique` of short rows on CUDA.
//
// A block copies a tile of whole rows to shared memory, sorts each row there, and encodes the tile
// as it would for unique_consecutive. So global memory sees one read of the keys and one write of
// the results, where a sort of its own would pass over the keys several times.

#include "cuda/packed_rows.cuh"
#include "cuda/stream.h"
#include "ops/sort/cuda/row_sorter.cuh"

namespace baracuda::cuda {
namespace {

template <class Key>
__global__ void __launch_bounds__(kKeyTileThreads, 4)
    sort_packed_rows(const __grid_constant__ SortPlan plan) {
  encode_packed_tile<Key, false>(plan, plan.rows_per_tile, plan.heads_per_round,
                                 [&](int64_t first_row, int rows, int begin) {
                                   RowSorter<Key>::sort(plan, first_row, rows, begin);
                                 });
}

}  // namespace

void run(const SortPlan& plan, const Stream& stream) {
  if (plan.kernel != SortPlan::Kernel::kPackedRows) no_such_kernel();
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    stream.launch<sort_packed_rows<Key>, kKeyTileThreads>(
        ceil_div(plan.rows, plan.rows_per_tile),
        RunHeads<Key, false>::shared_bytes(plan.heads_per_round), plan);
  });
}

}  // namespace baracuda::cuda
