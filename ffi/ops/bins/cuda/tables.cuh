// A table in shared memory for each warp of a block, which adds 32 slices at a time to it.
//
// The lanes that have the same id, its *peers*, first add their terms, and one of them then adds
// that to the bin. So the order of the additions follows from the ids alone.

#pragma once

#include "cuda/peers.cuh"
#include "cuda/reduce.cuh"
#include "ops/bins/bins.h"

namespace baracuda::cuda {

// Some consecutive terms of a slice. An id that is out of range leaves them out.
template <class T, int kSize>
struct Addend {
  uint32_t id;
  T terms[kSize];
};

// The elements from one warp's table to the next.
template <class T>
JB_INLINE int table_pitch(const BinsPlan& plan) {
  return whole_vectors(plan.bins() * sizeof(T)) / sizeof(T);
}

template <class T, int kThreads>
class Tables {
  static constexpr int kWarps = kThreads / kWarpSize;

 public:
  // Shared memory has atomics for these integers, whose sums are the same in any order.
  static constexpr bool kNeedsOrder = !std::is_same_v<T, uint32_t>;

  JB_DEVICE explicit Tables(const BinsPlan& plan)
      : plan_(plan),
        segments_(afresh(plan.table_segments)),
        own_(uniform(all() + threadIdx.x / kWarpSize * table_pitch<T>(plan))),
        votes_(std::bit_width(segments_ - 1)) {
    for (int i = lane(); i < table_pitch<T>(plan) * sizeof(T) / kVectorBytes; i += kWarpSize)
      reinterpret_cast<Vector*>(own_)[i] = {};
    __syncwarp();
  }

  // A lane whose id is out of range is no one's peer, and not its own. The whole warp has to call
  // this, and the two that add.
  JB_DEVICE uint32_t peers_of(uint32_t id) const {
    if constexpr (!kNeedsOrder) return 0;
    const bool counts = id < segments_;
    return votes_.peers_of(id) & __ballot_sync(kAllLanes, counts) & -uint32_t{counts};
  }

  // Adds `count` terms of a slice to the bins from `feature` on.
  template <int kSize>
  JB_DEVICE void add(Addend<T, kSize> addend, uint32_t peers, int feature = 0,
                     int count = kSize) const {
    const auto for_each_term = terms_of(addend, feature, count);
    if constexpr (!kNeedsOrder) {
      if (addend.id < segments_) for_each_term([](T term, T& bin) { atomicAdd(&bin, term); });
    } else {
      // In each round, every other one of the peers that are left takes the next one's terms.
      const uint32_t lower = peers & lanes_below();
      uint32_t higher = peers & ~(2 * lanes_below() + 1);
      for (uint32_t rank = __popc(lower); __any_sync(kAllLanes, higher); rank /= 2) {
        for_each_term([&](T& term, T&) {
          const T next = __shfl_sync(kAllLanes, term, __ffs(higher) - 1);
          if (higher) term += next;
        });
        higher &= __ballot_sync(kAllLanes, rank % 2 == 0);
      }
      add_to_bins(peers && !lower, for_each_term);
    }
  }

  // The same, given a few lanes among which is one of each id that has several. The highest of its
  // peers takes the others' terms in turn.
  template <int kSize>
  JB_DEVICE void add_with_repeats(Addend<T, kSize> addend, uint32_t repeats, int feature,
                                  int count) const {
    const auto for_each_term = terms_of(addend, feature, count);
    const auto highest = [](uint32_t lanes) { return kWarpSize - 1 - __clz(lanes); };
    uint32_t taken = 0;
    JB_NO_UNROLL
    while (repeats) {
      const uint32_t id = __shfl_sync(kAllLanes, addend.id, highest(repeats));
      const uint32_t peers = __ballot_sync(kAllLanes, id == addend.id), taker = highest(peers);
      repeats &= ~peers;
      uint32_t others = peers ^ 1u << taker;
      taken |= others;
      JB_NO_UNROLL
      for (; others; others ^= 1u << highest(others)) {
        for_each_term([&](T& term, T&) {
          const T next = __shfl_sync(kAllLanes, term, highest(others));
          if (lane() == taker) term += next;
        });
      }
    }
    add_to_bins(addend.id < segments_ && !(taken >> lane() & 1), for_each_term);
  }

  // Adds up the warps' tables. The whole block has to call it.
  JB_DEVICE void write_total(T* table) const {
    __syncthreads();
    JB_NO_UNROLL
    for (int feature = 0; feature < plan_.features; ++feature) {
      for (int i = thread_index(); i < segments_; i += kThreads) {
        table[i * plan_.features + feature] = reduce_column<SumOf<T>, kWarps>(
            all() + feature * segments_ + i, table_pitch<T>(plan_), kWarps);
      }
    }
  }

 private:
  JB_DEVICE static T* all() { return reinterpret_cast<T*>(dynamic_shared()); }

  // Returns a function that calls `use(term, bin)` for each of them.
  template <int kSize>
  JB_DEVICE auto terms_of(Addend<T, kSize>& addend, int feature, int count) const {
    // A plane for each feature spreads the lanes over all the banks.
    T* const bins = own_ + feature * segments_ + addend.id;
    return [&addend, bins, count, plane = segments_](auto use) {
      JB_UNROLL
      for (int i = 0; i < kSize; ++i) {
        if (i == 0 || i < count) use(addend.terms[i], bins[i * plane]);
      }
    };
  }

  template <class ForEachTerm>
  JB_DEVICE static void add_to_bins(bool adds, ForEachTerm for_each_term) {
    if (adds) {
      for_each_term([](T& term, T& bin) { term += bin; });
      for_each_term([](T term, T& bin) { bin = term; });
    }
    __syncwarp();
  }

  const BinsPlan& plan_;
  const uint32_t segments_;
  T* const own_;
  const PeerFinder votes_;
};

}  // namespace baracuda::cuda
