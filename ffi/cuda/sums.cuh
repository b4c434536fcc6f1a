// Sums across a block, in a fixed order, for the two gradients.

#pragma once

#include "base/convert.h"
#include "cuda/vectors.cuh"

namespace baracuda::cuda {

// Narrow floats are converted a word at a time, which takes fewer instructions.
template <class T, int kSize>
JB_DEVICE Pack<Accumulator<T>, kSize> widened(const Pack<T, kSize>& terms) {
  Pack<Accumulator<T>, kSize> wide;
#ifdef __CUDA_ARCH__
  if constexpr (Narrow<T> && sizeof(T) == 1 && kSize % 4 == 0) {
    const auto words = bit_cast<Pack<uint32_t, kSize / 4>>(terms);
    JB_UNROLL
    for (int i = 0; i < kSize / 2; ++i) {
      // An e5m2 is the upper byte of a float16.
      const float2 pair = __half22float2(
          T::kHasInfinity
              ? bit_cast<__half2_raw>(__byte_perm(words[i / 2], 0, i % 2 ? 0x3424 : 0x1404))
              : __nv_cvt_fp8x2_to_halfraw2(words[i / 2] >> i % 2 * 16, __NV_E4M3));
      wide[2 * i] = pair.x;
      wide[2 * i + 1] = pair.y;
    }
  } else if constexpr (std::is_same_v<T, BFloat16> && kSize % 2 == 0) {
    const auto words = bit_cast<Pack<uint32_t, kSize / 2>>(terms);
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) {
      wide[i] = bit_cast<float>(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    }
  } else
#endif
  {
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) wide[i] = to_accumulator(terms[i]);
  }
  return wide;
}

template <class T, int kSize>
JB_DEVICE void add_into(Pack<Accumulator<T>, kSize>& sums, const Pack<T, kSize>& terms) {
  const auto wide = widened(terms);
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) sums[i] += wide[i];
}

template <class T, int kSize>
JB_DEVICE Pack<T, kSize> rounded(const Pack<Accumulator<T>, kSize>& sums) {
  Pack<T, kSize> result;
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) result[i] = from_accumulator<T>(sums[i]);
  return result;
}

// The sum of `count` terms that lie `stride` apart.
template <int kBatch, class Sum>
JB_DEVICE Sum sum_column(const Sum* term, int64_t stride, int count) {
  Sum sum = 0;
  JB_NO_UNROLL
  for (; count > 0; count -= kBatch) {
    Sum batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, term += stride) batch[k] = k < count ? *term : 0;
    JB_UNROLL
    for (const Sum each : batch) sum += each;
  }
  return sum;
}

// A block seen as a grid: a power of two of lanes that make different sums, each of them shared
// by `depth` threads.
template <int kThreads>
struct Lanes {
  static constexpr int kLogThreads = std::countr_zero(unsigned{kThreads});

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

  // This level's part of the sum of `count` terms that lie `stride` apart.
  template <int kBatch = 8, class Sum>
  JB_DEVICE Sum sum_level(const Sum* terms, int64_t stride, int count) const {
    const int own = (count - level() + depth() - 1) >> (kLogThreads - shift);
    return sum_column<kBatch>(terms + level() * stride, depth() * stride, own);
  }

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

}  // namespace baracuda::cuda
