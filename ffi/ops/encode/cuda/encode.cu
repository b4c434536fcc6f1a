// unique_consecutive on CUDA, in one pass over the keys.
//
// A block copies a tile of keys to shared memory, finds where its runs start, and lists those
// heads. Neighbouring threads then write neighbouring slots, so the stores are coalesced however
// the runs fall. A tile of a long row gets the number of earlier runs, and so its first slot, by
// look-back.

#include "cuda/destination.cuh"
#include "cuda/encode_elements.h"
#include "cuda/look_back.cuh"
#include "cuda/packed_rows.cuh"
#include "cuda/stream.h"
#include "ops/encode/encode.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kKeyTileThreads;

template <class Key>
JB_DEVICE void pad(const EncodePlan& plan, int64_t row, Slots slots) {
  const int count = slots.end - slots.begin;
  if (count == 0) return;
  const SlotWriter<Key> out(plan, row * plan.size + slots.begin);
  fill_span<kThreads>(out.values, count, load<Key>(plan.fill.of_row(row)));
  fill_span<kThreads>(out.counts, count, 0);
  if (plan.index) fill_span<kThreads>(out.index, count, plan.length);
}

template <class Key>
JB_DEVICE void prefetch_tile(const EncodePlan& plan, uint32_t tile) {
  const Link link = plan.link(tile);
  prefetch_span(plan.keys + link.start * sizeof(Key), link.elements * sizeof(Key));
  if (plan.where) prefetch_span(plan.where + link.start, link.elements);
}

template <class Key, bool kMasked>
__global__ void __launch_bounds__(kThreads, kMasked ? 5 : 6)
    encode_chained_tiles(const __grid_constant__ EncodePlan plan) {
  __shared__ Progress own, earlier;
  if (blockIdx.x >= plan.num_tiles) {
    const auto [row, slots] = plan.padder(blockIdx.x - plan.num_tiles);
    return pad<Key>(plan, row, slots);
  }
  // The block's own tile is not known until its ticket arrives. But some block that starts about
  // now gets the ticket `blockIdx.x`, so that tile is fetched meanwhile.
  if (thread_index() == kWarpSize) prefetch_tile<Key>(plan, blockIdx.x);
  const uint32_t tile = plan.workspace ? take_ticket(plan.workspace) : blockIdx.x;
  const auto [row, predecessors, column, elements, start] = plan.link(tile);
  const bool ends_row = column + elements == plan.length;
  const auto announce = [&](bool is_complete, Progress progress) {
    if (ends_row) return;
    const auto scope = is_complete ? TileStatus::kOfRowSoFar : TileStatus::kOfTile;
    publish(plan.workspace + 1 + tile, scope, progress);
  };

  const RunHeads<Key, kMasked> heads(plan, start, column, elements, [](int) {});
  const bool starts_row = column == 0;
  heads.with_progress([&](Progress progress) { announce(starts_row, own = progress); });
  heads.list(0, plan.heads_per_round);
  if (thread_index() < kWarpSize) {
    const Progress found =
        starts_row ? Progress{0, 0} : look_back(plan.workspace + 1 + tile, predecessors);
    if (thread_index() == 0) earlier = found;
  }
  __syncthreads();

  // A run that is open at the end of a tile gets its count from the tile in which it ends.
  const Progress before = earlier;
  const SlotWriter<Key> out(plan, int64_t{row} * plan.size + before.runs);
  if (thread_index() == 0) {
    if (!starts_row) announce(true, before.then(own));
    if (ends_row) plan.num_runs[row] = before.runs + own.runs;
    if ((own.runs > 0 || ends_row) && 0 < before.runs && before.runs <= plan.size) {
      out.counts[-1] = before.tail + heads.passed(0);
    }
  }
  const int kept = least(heads.count(), plan.size - before.runs);
  const int closed = heads.count() - !ends_row;
  const int first = (thread_index() - warp_skew(out.counts)) & (kThreads - 1);
  for (int round = 0; round < kept; round += plan.heads_per_round) {
    if (round > 0) {
      __syncthreads();
      heads.list(round, round + plan.heads_per_round);
      __syncthreads();
    }
    JB_NO_UNROLL
    for (int i = first; i < least(kept - round, plan.heads_per_round); i += kThreads) {
      const int position = heads.position(i), length = heads.length(i), rank = round + i;
      out.values[rank] = heads.key(position);
      if (rank < closed) out.counts[rank] = length;
      if (plan.index) out.index[rank] = column + (position - heads.begin());
    }
  }
  pad<Key>(plan, row, plan.padding_of_tile(column, elements, before.runs, heads.count()));

  if (!plan.inverse) return;
  int32_t* inverse = plan.inverse + start;
  heads.for_each_element(
      [&](int i, int rank) { inverse[i] = least(before.runs + rank, plan.size); },
      [&](int i) { inverse[i] = plan.size; });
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
    return launch_encode_elements(plan, {plan.keys, plan.key_bytes()}, plan.workspace, stream);
  }
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    plan.where ? launch<Key, true>(plan, stream) : launch<Key, false>(plan, stream);
  });
}

}  // namespace baracuda::cuda
