// A table in shared memory for each warp of a block, which adds 32 slices at a time to it.
//
// The lanes that have the same id first add their terms in a tree, and the lowest of them then adds
// that to the bin. So the order of the additions follows from the ids alone.

#pragma once

#include "cuda/reduce.cuh"
#include "ops/bins/bins.h"
#include "ops/bins/cuda/id_peers.cuh"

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

template <class T, int kThreads, bool kHasMarks>
class Tables {
  static constexpr int kWarps = kThreads / kWarpSize;
  // Shared memory has atomics for these integers, whose sums are the same in any order.
  static constexpr bool kNeedsOrder = !std::is_same_v<T, uint32_t>;

 public:
  JB_DEVICE explicit Tables(const BinsPlan& plan)
      : plan_(plan),
        segments_(afresh(plan.table_segments)),
        own_(uniform(all() + threadIdx.x / kWarpSize * table_pitch<T>(plan))),
        finder_(segments_) {
    for (int i = lane(); i < table_pitch<T>(plan) * sizeof(T) / kVectorBytes; i += kWarpSize)
      reinterpret_cast<Vector*>(own_)[i] = {};
    __syncwarp();
  }

  // What `add` needs to know of the warp's ids. The whole warp has to call both.
  JB_DEVICE uint32_t peers_of(uint32_t id) { return kNeedsOrder ? finder_.peers_of(id) : 0; }

  // Adds `count` terms of a slice to the bins from `feature` on.
  template <int kSize>
  JB_DEVICE void add(Addend<T, kSize> addend, uint32_t peers, int feature = 0,
                     int count = kSize) const {
    // A plane for each feature spreads the lanes over all the banks.
    T* const bins = own_ + feature * segments_ + addend.id;
    const auto for_each_term = [&](auto use) {
      JB_UNROLL
      for (int i = 0; i < kSize; ++i) {
        if (i == 0 || i < count) use(addend.terms[i], bins[i * segments_]);
      }
    };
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
      if (peers && !lower) {
        for_each_term([](T& term, T& bin) { term += bin; });
        for_each_term([](T term, T& bin) { bin = term; });
      }
      __syncwarp();
    }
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

  const BinsPlan& plan_;
  const uint32_t segments_;
  T* const own_;
  IdPeers<kWarps, kHasMarks> finder_;
};

}  // namespace baracuda::cuda
