// Encodes a tile of a chain. It gets the number of earlier runs, and so its first slot, by
// look-back.

#pragma once

#include "base/tiled_encoding.h"
#include "cuda/destination.cuh"
#include "cuda/look_back.cuh"
#include "cuda/run_heads.cuh"
#include "cuda/slot_writer.cuh"

namespace baracuda::cuda {

// Says how the keys are arranged: how many of a tile's count, and where each stood in its row.
struct AsTheyCame {
  JB_DEVICE int keys_in(const Link& link) const { return link.elements; }
  JB_DEVICE int place(const Link& link, int i) const { return link.column + i; }
  JB_DEVICE int place_in_inverse(const Link& link, int i) const { return link.column + i; }
};

template <class Key>
JB_DEVICE void pad(const TiledEncoding& plan, int64_t row, Slots slots) {
  const int count = slots.end - slots.begin;
  if (count == 0) return;
  const SlotWriter<Key> out(plan, row * plan.size + slots.begin);
  fill_span<kKeyTileThreads>(out.values, count, padding_of<Key>(plan, row));
  fill_span<kKeyTileThreads>(out.counts, count, 0);
  if (plan.index) fill_span<kKeyTileThreads>(out.index, count, plan.length);
}

template <class Key>
JB_DEVICE void prefetch_tile(const TiledEncoding& plan, uint32_t tile) {
  const Link link = plan.link(tile);
  prefetch_span(plan.keys + link.start * sizeof(Key), link.elements * sizeof(Key));
  if (plan.where) prefetch_span(plan.where + link.start, link.elements);
}

template <class Key, bool kMasked, class Arrangement>
JB_DEVICE void encode_chained_tile(const TiledEncoding& plan, const Arrangement& arrangement) {
  constexpr int kThreads = kKeyTileThreads;
  __shared__ Progress own, earlier;
  if (blockIdx.x >= plan.num_tiles) {
    const auto [row, slots] = plan.padder(blockIdx.x - plan.num_tiles);
    return pad<Key>(plan, row, slots);
  }
  // The block's own tile is not known until its ticket arrives. But some block that starts about
  // now gets the ticket `blockIdx.x`, so that tile is fetched meanwhile.
  if (thread_index() == kWarpSize) prefetch_tile<Key>(plan, blockIdx.x);
  const uint32_t tile = plan.workspace ? take_ticket(plan.workspace) : blockIdx.x;
  const Link link = plan.link(tile);
  const auto [row, predecessors, column, elements, start] = link;
  const int keys = arrangement.keys_in(link);
  const bool ends_row = column + elements == plan.length;
  const auto announce = [&](bool is_complete, Progress progress) {
    if (ends_row) return;
    const auto scope = is_complete ? TileStatus::kOfRowSoFar : TileStatus::kOfTile;
    publish(plan.workspace + 1 + tile, scope, progress);
  };

  const RunHeads<Key, kMasked> heads(plan, start, column, keys, [](int) {});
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
      if (plan.index) out.index[rank] = arrangement.place(link, position - heads.begin());
    }
  }
  pad<Key>(plan, row, plan.padding_of_tile(column, elements, before.runs, heads.count()));

  if (!plan.inverse) return;
  int32_t* inverse = plan.inverse + (start - column);
  const auto skip = [&](int i) { inverse[arrangement.place_in_inverse(link, i)] = plan.size; };
  heads.for_each_element(
      [&](int i, int rank) {
        inverse[arrangement.place_in_inverse(link, i)] = least(before.runs + rank, plan.size);
      },
      skip);
  for (int i = keys + thread_index(); i < elements; i += kThreads) skip(i);
}

}  // namespace baracuda::cuda
