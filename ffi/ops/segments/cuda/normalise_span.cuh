// Applies one segment's normalisers to some of its slots, straight from global memory.
//
// The slots are one span, which the threads take in aligned vectors. Their number is a multiple of
// the features, so all of a thread's vectors have the same features, and it keeps their
// normalisers.
//
//   elements   | . 0 1 2 | 0 1 2 0 | 1 2 0 1 | 2 0 1 2 | 0 1 2 . |      three features
//   thread          0         1         2         0         1

#pragma once

#include "cuda/reduce.cuh"
#include "ops/segments/slices.h"

namespace baracuda::cuda {

template <class R, class NormaliserOf>
JB_DEVICE void normalise_span(const SlicesPlan& plan, int64_t row, int first_slot, int end_slot,
                              int64_t thread, int64_t threads, NormaliserOf normaliser_of) {
  using T = typename R::Term;
  constexpr int kSize = kVectorBytes / sizeof(T), kBatch = TakesPairs<R> ? 3 : 6;
  const int64_t features = plan.features;
  const int64_t begin = (row * plan.partition.size + first_slot) * features;
  const int64_t count = int64_t{end_slot - first_slot} * features, stride = threads * kSize;
  int64_t at = thread * kSize - begin % kSize;
  if (at >= count) return;

  typename R::State normalisers[kSize];
  int64_t feature = uint64_t(at + kSize * features) % uint64_t(features);
  JB_UNROLL
  for (auto& each : normalisers) {
    each = normaliser_of(feature);
    if (++feature == features) feature = 0;
  }

  const T* first = reinterpret_cast<const T*>(plan.source) + begin;
  const T* second = reinterpret_cast<const T*>(plan.second_source) + begin;
  T* result = reinterpret_cast<T*>(plan.result) + begin;
  const bool are_aligned =
      (phase_of(plan.source) | phase_of(plan.second_source) | phase_of(plan.result)) == 0;
  JB_NO_UNROLL
  while (at < count) {
    if (at < 0 || at + kSize > count || !are_aligned) {
      JB_UNROLL
      for (int i = 0; i < kSize; ++i) {
        if (at + i < 0 || at + i >= count) continue;
        result[at + i] = R::apply(normalisers[i], term_at<R>(first, second, at + i));
      }
      at += stride;
      continue;
    }
    Vector firsts[kBatch], seconds[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (at + k * stride + kSize > count) break;
      firsts[k] = load<Vector>(first + at + k * stride);
      if (TakesPairs<R>) seconds[k] = load<Vector>(second + at + k * stride);
    }
    JB_UNROLL
    for (int k = 0; k < kBatch && at + kSize <= count; ++k, at += stride) {
      const auto a = widened(bit_cast<VectorOf<T>>(firsts[k]));
      const auto b = widened(bit_cast<VectorOf<T>>((TakesPairs<R> ? seconds : firsts)[k]));
      VectorOf<T> results;
      JB_UNROLL
      for (int i = 0; i < kSize; ++i)
        results[i] = R::apply(normalisers[i], term_at<R>(a.item, b.item, i));
      store_global(result + at, results);
    }
  }
}

}  // namespace baracuda::cuda
