// `unique` and `group_by` on CUDA: the choice among their kernels, and the plainest of those.
//
// There, a block copies a tile of whole rows to shared memory, sorts each row there, and encodes
// the tile as it would for unique_consecutive. So global memory sees one read of the keys and one
// write of the results, where a sort of its own would pass over the keys several times.

#include "cuda/encode_elements.h"
#include "cuda/packed_rows.cuh"
#include "ops/sort/cuda/launch.h"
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

void launch_network(const SortPlan& plan, const Stream& stream) {
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    stream.launch<sort_packed_rows<Key>, kKeyTileThreads>(
        ceil_div(plan.rows, plan.rows_per_tile),
        RunHeads<Key, false>::shared_bytes(plan.heads_per_round), plan);
  });
}

void sort_and_encode(const SortPlan& plan, const Stream& stream) {
  const SortKeys keys = plan.sort_keys();
  const Passes& passes = plan.passes;
  launch_passes(keys, passes, {}, stream);
  const KeySequence sorted = {.words = passes.gives_words ? passes.words[0] : keys.data,
                              .word_bytes = passes.gives_words ? keys.word_bytes() : keys.width,
                              .places = passes.places[0],
                              .is_gathered = !passes.gives_words,
                              .left_out = passes.rows ? &passes.rows->left_out : nullptr,
                              .left_out_pitch = sizeof(Passes::RowState) / sizeof(uint32_t)};
  launch_encode_elements(plan, sorted, plan.statuses, stream);
}

}  // namespace

void run(const SortPlan& plan, const Stream& stream) {
  switch (plan.kernel) {
    case SortPlan::Kernel::kPackedRows:
      return launch_network(plan, stream);
    case SortPlan::Kernel::kPackedByDigits:
      return launch_packed_rows(plan, stream);
    case SortPlan::Kernel::kByDigit:
      return sort_and_encode(plan, stream);
    default:
      no_such_kernel();
  }
}

void run(const GroupPlan& plan, const Stream& stream) {
  switch (plan.kernel) {
    case GroupPlan::Kernel::kPackedRows:
      return launch_packed_rows(plan, stream);
    case GroupPlan::Kernel::kByDigit:
      return launch_passes(plan.keys, plan.passes, plan.groups, stream);
    default:
      no_such_kernel();
  }
}

}  // namespace baracuda::cuda
