// Sums across a block, in a fixed order, for the two gradients.

#pragma once

#include "core/convert.h"
#include "cuda/vectors.cuh"

namespace baracuda::cuda {

template <class T, int kSize>
JB_DEVICE void add_into(Pack<Accumulator<T>, kSize>& sums, const Pack<T, kSize>& terms) {
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) sums[i] += to_accumulator(terms[i]);
}

template <class T, int kSize>
JB_DEVICE Pack<T, kSize> rounded(const Pack<Accumulator<T>, kSize>& sums) {
  Pack<T, kSize> result;
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) result[i] = from_accumulator<T>(sums[i]);
  return result;
}

// A block seen as a grid: a power of two of lanes that make different sums, each of them shared
// by `depth` threads.
struct Lanes {
  int shift;

  // The fewest lanes that are at least `count`, or the whole block.
  JB_INLINE static Lanes at_least(int64_t count) {
    int shift = 0;
    while (1 << shift < least(count, kThreads)) ++shift;
    return {shift};
  }

  JB_INLINE int count() const { return 1 << shift; }
  JB_INLINE int depth() const { return kThreads >> shift; }
  JB_DEVICE int lane() const { return thread_index() & (count() - 1); }
  JB_DEVICE int level() const { return thread_index() >> shift; }

  // Leaves each lane's totals with its thread at level 0. A second call needs a barrier first.
  template <class Sum, int kSize>
  JB_DEVICE void add_levels(Pack<Sum, kSize>& sums) const {
    __shared__ Sum shared[kSize][kThreads];
    if (depth() == 1) return;
    for (int distance = count(); distance < kWarpSize; distance *= 2) {
      JB_UNROLL
      for (Sum& sum : sums.item) sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) shared[i][thread_index()] = sums[i];
    __syncthreads();
    if (level() > 0) return;
    const int step = most(count(), kWarpSize);
    for (int other = thread_index() + step; other < kThreads; other += step) {
      JB_UNROLL
      for (int i = 0; i < kSize; ++i) sums[i] += shared[i][other];
    }
  }
};

// The sum of `terms[i * stride]` for every `step`th `i` from `first` up to `end`.
template <class Sum>
JB_DEVICE Sum sum_column(const Sum* terms, int64_t stride, int first, int end, int step) {
  constexpr int kBatch = 8;
  Sum sum = 0;
  for (int i = first; i < end; i += kBatch * step) {
    Sum batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      batch[k] = i + k * step < end ? terms[(i + k * step) * stride] : 0;
    }
    JB_UNROLL
    for (const Sum term : batch) sum += term;
  }
  return sum;
}

}  // namespace baracuda::cuda
