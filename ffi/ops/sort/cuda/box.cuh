// Finds the box of a census, and turns keys into their cells and back.

#pragma once

#include "cuda/block.cuh"
#include "ops/sort/census.h"

namespace baracuda::cuda {

JB_DEVICE uint32_t extent_of(const Census::Box& box, int part) {
  return __ldg(box.below + part) + __ldg(box.above + part) + 1;
}

// The keys as they came, with no parts merged.
template <class Part>
class BoxedKeys {
 public:
  JB_DEVICE BoxedKeys(const Encoding& encoding, const Census::Box& box)
      : parts(encoding.parts * encoding.merged),
        keys_(reinterpret_cast<const Part*>(encoding.keys)),
        box_(box) {}

  // The cells of `kCount` keys from number `first` on, `step` apart. Those from `count` on are
  // missing.
  template <int kCount>
  JB_DEVICE void find_cells(int64_t first, int step, int count, uint32_t (&cells)[kCount]) const {
    JB_UNROLL
    for (uint32_t& cell : cells) cell = 0;
    JB_NO_UNROLL
    for (int part = 0; part < parts; ++part) {
      const Part* from = pinned(keys_ + first * parts + part);
      const Part low = lowest(part);
      const uint32_t span = extent(part), pitch = step * parts;
      JB_UNROLL
      for (int i = 0; i < kCount; ++i)
        cells[i] = cells[i] * span + Part((i < count ? from[i * pitch] : 0) - low);
    }
  }

  JB_DEVICE Part lowest(int part) const {
    return __ldg(keys_ + part) - Part(__ldg(box_.below + part));
  }
  JB_DEVICE uint32_t extent(int part) const { return extent_of(box_, part); }

  // The cells from one value of a part to the next.
  JB_DEVICE uint32_t stride(int part) const {
    uint32_t cells = 1;
    JB_NO_UNROLL
    while (++part < parts) cells *= extent(part);
    return cells;
  }

  const int parts;

 private:
  const Part* keys_;
  const Census::Box& box_;
};

// Masked keys count too. A thread stays with one part, and stops once that alone is too wide.
template <int kThreads, class Part>
JB_DEVICE void survey(const Encoding& encoding, const Census& census) {
  using Word = std::conditional_t<sizeof(Part) == 8, uint64_t, uint32_t>;
  constexpr int kBatch = 64 / sizeof(Word);
  __shared__ uint32_t below[kMaxKeyBytes], above[kMaxKeyBytes];
  const int parts = encoding.parts * encoding.merged, part = threadIdx.x % parts;
  const uint32_t threads = kThreads / parts * parts;
  if (thread_index() < parts) below[part] = above[part] = 0;
  __syncthreads();

  const Part* keys = reinterpret_cast<const Part*>(encoding.keys);
  const Word sign = Word{encoding.is_signed} << (8 * sizeof(Part) - 1), sample = keys[part] ^ sign;
  const int64_t elements = threadIdx.x < threads ? encoding.rows * encoding.length * parts : 0;
  Word low = sample, high = sample;
  // Backwards, so that the cache is left with the keys that are needed first.
  JB_NO_UNROLL
  for (int64_t end = elements - int64_t{blockIdx.x} * kBatch * threads;
       end > 0 && high - low < census.capacity; end -= int64_t{gridDim.x} * kBatch * threads) {
    const int64_t last = end - threads + threadIdx.x;
    const Part* from = pinned(keys + last);
    const int left = least<int64_t>(last, kMaxInt32), step = afresh(-threads);
    Word batch[kBatch];
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i) batch[i] = i * step >= -left ? from[i * step] ^ sign : sample;
    JB_UNROLL
    for (const Word ordinal : batch) low = least(low, ordinal), high = most(high, ordinal);
  }
  atomicMax(below + part, uint32_t(least<Word>(sample - low, census.capacity)));
  atomicMax(above + part, uint32_t(least<Word>(high - sample, census.capacity)));
  __syncthreads();
  if (thread_index() >= parts) return;
  atomicMax(census.box->below + part, below[part]);
  atomicMax(census.box->above + part, above[part]);
}

}  // namespace baracuda::cuda
