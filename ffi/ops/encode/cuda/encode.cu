// unique_consecutive on CUDA, in one pass over the keys.
//
// A block copies a tile of keys to shared memory, finds where its runs start, and lists those
// heads. Neighbouring threads then write neighbouring slots, so the stores are coalesced however
// the runs fall. A tile of a long row gets the number of earlier runs, and so its first slot, by
// look-back.

#include "cuda/chained_tiles.cuh"
#include "cuda/encode_elements.h"
#include "cuda/packed_rows.cuh"
#include "cuda/stream.h"
#include "ops/encode/encode.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kKeyTileThreads;

template <class Key, bool kMasked>
__global__ void __launch_bounds__(kThreads, kMasked ? 5 : 6)
    encode_chained_tiles(const __grid_constant__ EncodePlan plan) {
  encode_chained_tile<Key, kMasked>(plan, AsTheyCame{});
}

template <class Key, bool kMasked>
__global__ void __launch_bounds__(kThreads, 5)
    encode_packed_rows(const __grid_constant__ EncodePlan plan) {
  encode_packed_tile<Key, kMasked>(plan, plan.rows_per_tile, plan.heads_per_round,
                                   [](int64_t, int, int) {});
}

template <class Key, bool kMasked>
void launch(const EncodePlan& plan, const Stream& stream) {
  const int shared_bytes = RunHeads<Key, kMasked>::shared_bytes(plan.heads_per_round);
  switch (plan.kernel) {
    case EncodePlan::Kernel::kChainedTiles:
      if (plan.workspace) stream.clear(plan.workspace, plan.workspace_bytes());
      return stream.launch<encode_chained_tiles<Key, kMasked>, kThreads>(
          int64_t{plan.num_tiles} + plan.num_padders, shared_bytes, plan);
    case EncodePlan::Kernel::kPackedRows:
      return stream.launch<encode_packed_rows<Key, kMasked>, kThreads>(plan.num_tiles, shared_bytes,
                                                                       plan);
    default:
      no_such_kernel();
  }
}

}  // namespace

void run(const EncodePlan& plan, const Stream& stream) {
  if (plan.kernel == EncodePlan::Kernel::kElements) {
    return launch_encode_elements(plan, {}, plan.workspace, stream);
  }
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    plan.where ? launch<Key, true>(plan, stream) : launch<Key, false>(plan, stream);
  });
}

}  // namespace baracuda::cuda
