// The radix sort of a tile of whole, short rows, in shared memory.
//
// The keys stay where they are, and only a list of their positions is permuted. The tile is sorted
// as one sequence, by a number that holds a key's row, whether it is left out, and how far its
// ordinal lies above the tile's lowest. So a narrow range of keys takes few passes.

#pragma once

#include "cuda/encode_elements.h"
#include "ops/sort/cuda/digit_ranker.cuh"
#include "ops/sort/cuda/keys.cuh"

namespace baracuda::cuda {

template <class Word>
class TileSorter {
  static constexpr int kThreads = kElementThreads, kKeys = kMaxShortSort / kThreads;
  static constexpr int kMaxDigitBits = 9;
  // Marks an entry of the list.
  static constexpr uint32_t kLeftOut = 0x8000;
  using Ranker = DigitRanker<kThreads, kKeys>;

 public:
  // What the ranker counts in, and then `spare` gives.
  static constexpr int kSpareWords = kMaxShortSort;
  static_assert(Ranker::counter_bytes(1 << (kMaxDigitBits - 1)) <= kSpareWords * sizeof(int32_t));
  static constexpr int kSharedBytes =
      kMaxShortSort * (sizeof(Word) + sizeof(uint16_t)) + kSpareWords * sizeof(int32_t);

  JB_INLINE static int rows_per_tile(int length) { return kMaxShortSort / most(length, 1); }

  // Sorts the block's tile, and ends with a barrier.
  JB_DEVICE TileSorter(const SortKeys& keys, Divider by_length)
      : first_row(int64_t{blockIdx.x} * rows_per_tile(keys.length)),
        rows(static_cast<int>(least<int64_t>(keys.rows - first_row, rows_per_tile(keys.length)))),
        start(first_row * keys.length),
        count(rows * keys.length) {
    const OwnSortKeys<kKeys> own_keys(start, thread_index(), count, kThreads);
    uint32_t left_out = 0;
    bool any_left_out = false;
    JB_NO_UNROLL
    for (int part = keys.parts - 1; part >= 0; --part) {
      Word words[kKeys];
      own_keys.load_part(keys, part, words);
      if (part == keys.parts - 1) {
        left_out = own_keys.left_out(keys, words);
        JB_UNROLL
        for (int i = 0; i < kKeys; ++i) {
          list()[thread_index() + i * kThreads] =
              thread_index() + i * kThreads + (left_out >> i & 1) * kLeftOut;
        }
        any_left_out = __syncthreads_or(left_out & ~own_keys.missing());
      }
      to_ordinals(keys.order, words);
      const int key_bits = stage(words, left_out);
      const int tag_bits = part > 0 ? 0 : 32 - __clz(rows - 1) + any_left_out;
      sort(key_bits, tag_bits, [&](uint32_t entry) {
        return by_length.divide(entry % kLeftOut) << any_left_out | entry / kLeftOut;
      });
    }
  }

  // Of the key that comes `i`th: its position in the tile, whether it is left out, and the ordinal
  // of its first part.
  JB_DEVICE static int position(int i) { return list()[i] % kLeftOut; }
  JB_DEVICE static bool is_left_out(int i) { return list()[i] & kLeftOut; }
  JB_DEVICE Word ordinal(int i) const { return lowest_ + staged()[position(i)]; }

  // A word for each position, once no thread needs the ordinals.
  JB_DEVICE static int32_t* scratch() { return reinterpret_cast<int32_t*>(staged()); }

  JB_DEVICE static int32_t* spare() { return reinterpret_cast<int32_t*>(list() + kMaxShortSort); }

  const int64_t first_row;
  const int rows;
  // The tile's first key in the whole array, and its number of keys.
  const int64_t start;
  const int count;

 private:
  JB_DEVICE static Word* staged() { return reinterpret_cast<Word*>(dynamic_shared()); }
  JB_DEVICE static uint16_t* list() {
    return reinterpret_cast<uint16_t*>(staged() + kMaxShortSort);
  }

  // Keeps each ordinal less the lowest, and returns how many bits those have.
  JB_DEVICE int stage(const Word (&ordinals)[kKeys], uint32_t left_out) {
    __shared__ Word extremes[kThreads / kWarpSize][2];
    Word low = ~Word{0}, high = 0;
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      if (!(left_out >> i & 1)) low = least(low, ordinals[i]), high = most(high, ordinals[i]);
    }
    JB_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      low = least(low, __shfl_xor_sync(kAllLanes, low, distance));
      high = most(high, __shfl_xor_sync(kAllLanes, high, distance));
    }
    if (thread_index() % kWarpSize == 0) {
      extremes[thread_index() / kWarpSize][0] = low;
      extremes[thread_index() / kWarpSize][1] = high;
    }
    __syncthreads();
    JB_UNROLL
    for (const auto& [lowest, highest] : extremes)
      low = least(low, lowest), high = most(high, highest);
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      staged()[thread_index() + i * kThreads] = left_out >> i & 1 ? 0 : ordinals[i] - low;
    }
    __syncthreads();
    lowest_ = low;
    return low < high ? 64 - __clzll(high - low) : 0;
  }

  // Sorts the list by the staged numbers, with `tag_of(entry)` above their bits.
  template <class TagOf>
  JB_DEVICE void sort(int key_bits, int tag_bits, TagOf tag_of) const {
    const int all_bits = key_bits + tag_bits, passes = ceil_div(all_bits, kMaxDigitBits);
    const int bits = ceil_div(all_bits, most(passes, 1));
    const uint32_t mask = (1u << bits) - 1;
    JB_NO_UNROLL
    for (int shift = 0; shift < all_bits; shift += bits) {
      Ranker ranker(spare(), 1 << (bits - 1));
      const int up = key_bits - shift;
      const bool has_tag = up < bits && tag_bits > 0;
      // Two entries share a register.
      uint32_t entries[kKeys / 2] = {};
      const auto set_digits = [&](auto digit_of) {
        JB_UNROLL
        for (int i = 0; i < kKeys; ++i) {
          const uint32_t entry = list()[Ranker::position(i)];
          ranker.set_digit(i, digit_of(entry) & mask);
          entries[i / 2] = afresh(entries[i / 2] + (entry << i % 2 * 16));
        }
      };
      const auto key_digit = [&](uint32_t entry) {
        return static_cast<uint32_t>(staged()[entry % kLeftOut] >> shift);
      };
      if (!has_tag) {
        set_digits(key_digit);
      } else if (up > 0) {
        set_digits([&](uint32_t entry) { return key_digit(entry) | tag_of(entry) << up; });
      } else {
        set_digits([&](uint32_t entry) { return tag_of(entry) >> -up; });
      }
      // What lies past the tile's end stays last.
      if (Ranker::position(kKeys - 1) >= count) {
        JB_UNROLL
        for (int i = 0; i < kKeys; ++i) {
          if (Ranker::position(i) >= count) ranker.set_digit(i, mask);
        }
      }
      ranker.count(bits);
      const uint32_t counts = ranker.pair_counts();
      ranker.place_pair(counts, scan_sum<kThreads>(Ranker::sum_of_halves(counts)).before);
      ranker.finish();
      JB_UNROLL
      for (int i = 0; i < kKeys; ++i) list()[ranker.slot(i)] = entries[i / 2] >> i % 2 * 16;
      __syncthreads();
    }
  }

  Word lowest_;
};

}  // namespace baracuda::cuda
