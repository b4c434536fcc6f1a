// Reductions across a block, in a fixed order. `R` is a reducer.

#pragma once

#include "base/reducers.h"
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

template <class R, int kSize>
using States = Pack<typename R::State, kSize>;

template <class R, int kSize>
JB_DEVICE States<R, kSize> identities() {
  return filled<kSize>(R::identity());
}

// Combines each state with its term, which may itself be a state.
template <class R, class T, int kSize>
JB_DEVICE void combine_into(States<R, kSize>& states, const Pack<T, kSize>& terms) {
  const auto wide = widened(terms);
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) states[i] = R::combine(states[i], wide[i]);
}

template <class R, int kSize>
JB_DEVICE Pack<typename R::Term, kSize> finished(const States<R, kSize>& states) {
  Pack<typename R::Term, kSize> result;
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) result[i] = R::finish(states[i]);
  return result;
}

// Combines `count` states that lie `stride` apart, with `kBatch` loads in flight.
template <class R, int kBatch, class State>
JB_DEVICE State reduce_column(const State* next, int64_t stride, int count) {
  State total = R::identity();
  JB_NO_UNROLL
  for (; count > 0; count -= kBatch) {
    State batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, next += stride) batch[k] = k < count ? *next : R::identity();
    JB_UNROLL
    for (const State each : batch) total = R::combine(total, each);
  }
  return total;
}

// A block seen as a grid. Its columns, the *lanes*, make different results, and the threads of one
// lane, its *levels*, each take a part of the terms. CUB's reductions do not fit: they combine
// neighbouring threads, in groups whose size is known when compiling.
//
//              lane 0  1  2  3
//   level 0         0  1  2  3      threads
//   level 1         4  5  6  7
template <int kThreads>
struct Lanes {
  static constexpr int kLogThreads = std::countr_zero(unsigned{kThreads});

  int shift;

  // The fewest lanes, a power of two, that are at least `count`, or the whole block.
  JB_INLINE static Lanes at_least(int64_t count) {
    int shift = 0;
    while (1 << shift < least(count, kThreads)) ++shift;
    return {shift};
  }

  JB_INLINE int count() const { return 1 << shift; }
  JB_INLINE int depth() const { return kThreads >> shift; }
  JB_DEVICE int lane() const { return thread_index() & (count() - 1); }
  JB_DEVICE int level() const { return thread_index() >> shift; }

  // Combines this level's part of `count` states that lie `stride` apart.
  template <class R, int kBatch = 8, class State>
  JB_DEVICE State reduce_level(const State* states, int64_t stride, int count) const {
    const int own = (count - level() + depth() - 1) >> (kLogThreads - shift);
    return reduce_column<R, kBatch>(states + level() * stride, depth() * stride, own);
  }

  // Leaves each lane's totals with its thread at level 0. A second call needs a barrier first.
  template <class R, int kSize>
  JB_DEVICE void combine_levels(States<R, kSize>& states) const {
    using State = typename R::State;
    __shared__ State shared[kSize][kThreads];
    if (depth() == 1) return;
    for (int distance = count(); distance < kWarpSize; distance *= 2) {
      JB_UNROLL
      for (State& own : states.item) own = R::combine(own, shuffle_xor(own, distance));
    }
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) shared[i][thread_index()] = states[i];
    __syncthreads();
    if (level() > 0) return;
    const int step = most(count(), kWarpSize);
    for (int other = thread_index() + step; other < kThreads; other += step) {
      JB_UNROLL
      for (int i = 0; i < kSize; ++i) states[i] = R::combine(states[i], shared[i][other]);
    }
  }
};

}  // namespace baracuda::cuda
