// What a block knows of its tile: which slices are kept, and the slot that each has.

#pragma once

#include "cuda/look_back.cuh"
#include "cuda/pack_mask.cuh"
#include "cuda/ranked_bits.cuh"
#include "cuda/staging.cuh"
#include "cuda/stream.h"
#include "ops/select/select.h"

namespace baracuda::cuda {

inline constexpr int kSelectThreads = 256;

// Some consecutive booleans of the mask, as bits. A slice's *position* counts from the first.
class TileMask {
  static constexpr int kThreads = kSelectThreads;
  using Bits = RankedBits<kThreads, kMaxTileSlices / 32>;

 public:
  // It ends with a barrier.
  JB_DEVICE TileMask(const Selection& plan, const uint8_t* from, int slices)
      : phase_(phase_of(from)), end_(phase_ + slices) {
    const Input mask = {reinterpret_cast<const std::byte*>(plan.where),
                        (plan.shared ? 1 : plan.rows) * plan.length};
    pack_mask<kThreads, 4>(mask, reinterpret_cast<const std::byte*>(from) - phase_, end_,
                           reinterpret_cast<uint16_t*>(bits().words));
    __syncthreads();
    count_ = bits().rank(phase_, end_);
  }

  JB_DEVICE int count() const { return count_; }
  JB_DEVICE bool keeps(int position) const { return bits().is_set(phase_ + position); }
  JB_DEVICE int kept_before(int position) const { return bits().rank_of(phase_ + position); }

  // Lists the positions of `length` kept slices in dynamic shared memory, from number `first` on. A
  // barrier has to follow.
  JB_DEVICE void list(int first, int length) const {
    JB_NO_UNROLL
    for (int w = thread_index(); w * 32 < end_; w += kThreads) {
      uint32_t word = bits().words[w];
      int i = bits().word_ranks[w] + __popc(word) - first;
      if (i <= 0 || i - 32 >= length) continue;
      while (word) {
        const int bit = 31 - __clz(word);
        word ^= 1u << bit;
        if (uint32_t(--i) < uint32_t(length)) listed(i) = w * 32 + bit - phase_;
      }
    }
  }

  JB_DEVICE static uint16_t& listed(uint32_t i) {
    return reinterpret_cast<uint16_t*>(dynamic_shared())[spaced(i)];
  }
  static int list_bytes(int length) { return (spaced(length) + 1) * sizeof(uint16_t); }

 private:
  // A word of padding after every 32 entries keeps the threads on different banks.
  JB_INLINE static uint32_t spaced(uint32_t i) { return i + i / 32 * 2; }

  JB_DEVICE static Bits& bits() {
    __shared__ Bits bits;
    return bits;
  }

  int phase_, end_, count_;
};

// A tile of a chain.
struct ChainedTile {
  uint32_t number, row, part;
  int predecessors, column, slices;

  JB_DEVICE ChainedTile(const Selection& plan, uint32_t number) : number(number), row(number) {
    predecessors = plan.tiles_per_row.take_digit(row);
    part = plan.num_parts.take_digit(row);
    column = predecessors * plan.tile_length;
    slices = least(plan.tile_length, plan.length - column);
  }

  // The block's own tile is not known until its ticket arrives. But some block that starts about
  // now gets the ticket `blockIdx.x`, so that tile's mask is fetched meanwhile.
  JB_DEVICE static ChainedTile take(const Selection& plan) {
    if (plan.workspace && thread_index() == kWarpSize) {
      const ChainedTile tile(plan, blockIdx.x);
      prefetch_span(plan.mask_of(tile.row) + tile.column, tile.slices);
    }
    return {plan, plan.workspace ? take_ticket(plan.workspace) : blockIdx.x};
  }

  // Tells the later tiles what this one keeps, and returns what the earlier ones do. The other
  // warps can do something `meanwhile`. It ends with a barrier.
  template <class Meanwhile>
  JB_DEVICE int exchange_counts(const Selection& plan, int own, Meanwhile meanwhile) const {
    __shared__ int earlier;
    const auto announce = [&](TileStatus::Scope scope, int count) {
      if (thread_index() > 0 || column + slices == plan.length) return;
      publish(plan.workspace + 1 + number, scope, {count, 0});
    };
    announce(predecessors > 0 ? TileStatus::kOfTile : TileStatus::kOfRowSoFar, own);
    meanwhile();
    if (thread_index() < kWarpSize) {
      int found = 0;
      if (predecessors > 0) {
        found = look_back(plan.workspace + 1 + number, predecessors).runs;
        announce(TileStatus::kOfRowSoFar, found + own);
      }
      if (thread_index() == 0) earlier = found;
    }
    __syncthreads();
    return earlier;
  }
};

// A tile of whole rows. Where they share the mask, it holds one row of that.
class PackedTile {
 public:
  // It ends with a barrier.
  JB_DEVICE explicit PackedTile(const Selection& plan)
      : first_row(int64_t{blockIdx.x} * plan.rows_per_tile),
        rows(static_cast<int>(least<int64_t>(plan.rows - first_row, plan.rows_per_tile))),
        mask(plan, plan.mask_of(first_row), (plan.shared ? 1 : rows) * plan.length),
        step_(!plan.shared) {
    JB_NO_UNROLL
    for (int row = thread_index(); row <= (plan.shared ? 1 : rows); row += kSelectThreads) {
      ranks()[row] = mask.kept_before(row * plan.length);
    }
    __syncthreads();
  }

  JB_DEVICE int mask_row(int row) const { return row * step_; }
  // The number of a row's first kept slice in `mask`, and that of the one after its last.
  JB_DEVICE int first_kept(int row) const { return ranks()[mask_row(row)]; }
  JB_DEVICE int end_kept(int row) const { return ranks()[mask_row(row) + 1]; }

  const int64_t first_row;
  const int rows;
  const TileMask mask;

 private:
  JB_DEVICE static uint16_t* ranks() {
    __shared__ uint16_t ranks[kMaxTileRows + 1];
    return ranks;
  }

  int step_;
};

inline void clear_statuses(const Selection& plan, const Stream& stream) {
  if (plan.workspace) stream.clear(plan.workspace, (1 + size_t{plan.num_tiles}) * sizeof(uint64_t));
}

}  // namespace baracuda::cuda
