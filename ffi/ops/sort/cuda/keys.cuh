// Reads the keys of a radix sort.

#pragma once

#include "cuda/block.cuh"
#include "ops/sort/radix.h"

namespace baracuda::cuda {

// The keys of a tile that one thread takes: up to kCount of them, kStep apart.
template <int kCount, int kStep>
struct OwnKeys {
  // Of the first, in the whole array.
  int64_t number;
  int count;

  // The thread's first key is at `position` in a tile that has `keys` from `start` on.
  JB_DEVICE OwnKeys(int64_t start, int position, int keys)
      : number(start + position),
        count(least(ceil_div<uint32_t>(most(keys - position, 0), kStep), kCount)) {}

  // A bit for each key that the tile lacks, and all the bits above.
  JB_DEVICE uint32_t missing() const { return ~0u << count; }

  // Loads from an array that has an element for each key, `kPitch` apart.
  template <int kPitch = 1, class T>
  JB_DEVICE void load(const T* array, T (&values)[kCount]) const {
    const T* from = array + number * kPitch;
    if (count == kCount) {
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] = from[i * kStep * kPitch];
    } else {
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] = i < count ? from[i * kStep * kPitch] : 0;
    }
  }

  template <class Word>
  JB_DEVICE void load_part(const SortKeys& keys, int part, Word (&words)[kCount]) const {
    if (keys.parts == 1 && keys.width == sizeof(Word))
      return load(reinterpret_cast<const Word*>(keys.data), words);
    fetch_part(keys, number, part, words, [](int i) { return i * kStep; });
  }

  // The same for the keys `first + offset_of(i)`.
  template <class Word, class OffsetOf>
  JB_DEVICE void fetch_part(const SortKeys& keys, int64_t first, int part, Word (&words)[kCount],
                            OffsetOf offset_of) const {
    const auto load_as = [&]<class T>(T) {
      const T* from = reinterpret_cast<const T*>(keys.data) + first * keys.parts + part;
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const T element =
            i < count ? from[uint64_t{uint32_t(offset_of(i))} * uint32_t(keys.parts)] : 0;
        // Only the key of a group can be wider than its word, and it is then out of range.
        words[i] = sizeof(T) > sizeof(Word) && element > ~Word{0} ? ~Word{0} : Word(element);
      }
    };
    if constexpr (sizeof(Word) == 8)
      load_as(Word{});
    else
      visit_width<8>(keys.width, load_as);
  }

  // A bit for each key that is left out or missing.
  template <class Word>
  JB_DEVICE uint32_t left_out(const SortKeys& keys, const Word (&words)[kCount]) const {
    uint32_t bits = missing();
    if (keys.are_groups) {
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) bits |= uint32_t{words[i] >= keys.limit} << i;
    } else if (keys.where) {
#pragma unroll 8
      for (int i = 0; i < count; ++i) bits |= uint32_t{!keys.where[number + i * kStep]} << i;
    }
    return bits;
  }
};

template <class Word, int kCount>
JB_DEVICE void to_ordinals(const KeyOrder& order, Word (&words)[kCount]) {
  if (order.equality.is_float) {
    JB_UNROLL
    for (Word& word : words) word = order.ordinal<true>(word);
  } else {
    JB_UNROLL
    for (Word& word : words) word = order.ordinal<false>(word);
  }
}

template <class Word>
JB_DEVICE uint32_t digit_of(Word ordinal, Digit digit) {
  return static_cast<uint32_t>(ordinal >> digit.shift) & ((1u << digit.bits) - 1);
}

}  // namespace baracuda::cuda
