// Reads the keys of a radix sort.

#pragma once

#include "cuda/own_keys.cuh"
#include "ops/sort/radix.h"

namespace baracuda::cuda {

template <int kCount>
struct OwnSortKeys : OwnKeys<kCount> {
  using Base = OwnKeys<kCount>;
  using Base::Base, Base::number, Base::count, Base::step, Base::load, Base::missing;

  template <class Word>
  JB_DEVICE void load_part(const SortKeys& keys, int part, Word (&words)[kCount]) const {
    if (keys.parts == 1 && keys.width == sizeof(Word))
      return load(reinterpret_cast<const Word*>(keys.data), words);
    fetch_part(keys, number, part, words, [&](int i) { return i * step; });
  }

  // The same for the keys `first + offset_of(i)`.
  template <class Word, class OffsetOf>
  JB_DEVICE void fetch_part(const SortKeys& keys, int64_t first, int part, Word (&words)[kCount],
                            OffsetOf offset_of) const {
    visit_key<Word>(keys.width, [&]<class T>(T) {
      const T* from = reinterpret_cast<const T*>(keys.data) + first * keys.parts + part;
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        words[i] = to_word<Word>(
            i < count ? from[uint64_t{uint32_t(offset_of(i))} * uint32_t(keys.parts)] : T{0});
      }
    });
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
      for (int i = 0; i < count; ++i) bits |= uint32_t{!keys.where[number + i * step]} << i;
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
