// A bit for each slot of a portion that has no term: one in a gap or the padding, or one whose
// place in the order lies outside the axis.
//
// A gap may be long, so only its two ends are marked, and a running XOR then fills it.
//
//   slots    a  a  .  .  .  b  .  c
//   ends     0  0  1  0  0  1  1  1
//   holes    0  0  1  1  1  0  1  0

#pragma once

#include "ops/segments/cuda/slot_map.cuh"

namespace baracuda::cuda {

class Holes {
  static constexpr int kThreads = kPortionThreads;

 public:
  JB_INLINE static int shared_bytes(const Partition& partition) {
    return whole_vectors(((partition.max_slots() >> 5) + 2) * sizeof(uint32_t));
  }

  // Takes shared memory at `offset`, unless there can be no holes. A barrier has to come before any
  // is marked.
  JB_DEVICE Holes(int offset, const Portion& portion, bool are_possible = true)
      : offset_(offset), num_words_((portion.slots() >> 5) + 2), are_possible_(are_possible) {
    if (!are_possible) return;
    JB_NO_UNROLL
    for (int i = thread_index(); i < num_words_; i += kThreads) words()[i] = 0;
  }

  JB_DEVICE void flip(uint32_t slot) const { atomicXor(words() + slot / 32, 1u << slot % 32); }

  // Builds the map, and makes holes of its gaps. A barrier has to come before they are read.
  JB_DEVICE void find_gaps(const SlotMap& map) {
    bool has_gap = false;
    map.build([&](int begin, int end) {
      flip(begin);
      flip(end);
      has_gap = true;
    });
    are_possible_ = __syncthreads_or(has_gap);
    if (are_possible_) fill_between_ends();
  }

  // Bit `i` says whether `slot + i` is a hole.
  JB_DEVICE uint32_t from(uint32_t slot) const {
    if (!are_possible_) return 0;
    const uint32_t* word = words() + slot / 32;
    return __funnelshift_r(word[0], word[1], slot);
  }

 private:
  JB_DEVICE uint32_t* words() const {
    return reinterpret_cast<uint32_t*>(dynamic_shared() + offset_);
  }

  JB_DEVICE void fill_between_ends() const {
    const int each = ceil_div<uint32_t>(num_words_, kThreads) | 1;
    const int first = thread_index() * each, end = least(first + each, num_words_);
    uint32_t ends = 0;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) ends ^= words()[i];
    const auto either = [](uint32_t a, uint32_t b) { return a ^ b; };
    uint32_t is_open = scan<kThreads>(__popc(ends) & 1, either).before;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) {
      uint32_t word = words()[i] ^ is_open;
      JB_UNROLL
      for (int shift = 1; shift < 32; shift *= 2) word ^= word << shift;
      words()[i] = word;
      is_open = word >> 31;
    }
  }

  int offset_, num_words_;
  bool are_possible_;
};

}  // namespace baracuda::cuda
