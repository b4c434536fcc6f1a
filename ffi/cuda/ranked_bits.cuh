// Bits in shared memory, with the *rank* of each: the number of set bits before it.

#pragma once

#include "cuda/scan.cuh"

namespace baracuda::cuda {

// It has room for `kWords` words, and also knows the rank of their end.
template <int kThreads, int kWords>
struct RankedBits {
  uint32_t words[kWords + 1];
  uint16_t word_ranks[kWords + 1];

  // Clears the bits outside [begin, end), ranks the others, and returns how many are set. A barrier
  // has to come between the writing of the words and this, which ends with another.
  JB_DEVICE int rank(int begin, int end) {
    const int count = end / 32 + 1, each = ceil_div<uint32_t>(count, kThreads);
    const int first = thread_index() * each, last = least(first + each, count);
    const auto below = [](int bits) { return __funnelshift_lc(~0u, 0, most(bits, 0)); };
    uint32_t own = 0;
    JB_NO_UNROLL
    for (int w = first; w < last; ++w) {
      own += __popc(words[w] &= below(end - 32 * w) & ~below(begin - 32 * w));
    }
    Scanned scanned = scan_sum<kThreads>(own);
    JB_NO_UNROLL
    for (int w = first; w < last; ++w) {
      word_ranks[w] = scanned.before;
      scanned.before += __popc(words[w]);
    }
    __syncthreads();
    return scanned.total;
  }

  JB_DEVICE bool is_set(uint32_t bit) const { return words[bit / 32] >> bit % 32 & 1; }

  JB_DEVICE int rank_of(uint32_t bit) const {
    return word_ranks[bit / 32] + __popc(words[bit / 32] & ~(~0u << bit % 32));
  }
};

}  // namespace baracuda::cuda
