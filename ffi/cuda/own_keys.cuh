// Loads the keys of a tile into its threads' registers.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

// Calls `visit` with the type of a key that has `width` bytes, and is held in a `Word`.
template <class Word, class Visit>
JB_DEVICE void visit_key(int width, Visit visit) {
  if constexpr (sizeof(Word) == 8)
    visit(Word{});
  else
    visit_width<8>(width, visit);
}

// Only the key of a group can be wider than its word, and it is then out of range.
template <class Word, class T>
JB_DEVICE Word to_word(T key) {
  return sizeof(T) > sizeof(Word) && key > ~Word{0} ? ~Word{0} : Word(key);
}

// The keys of a tile that one thread takes: up to kCount of them, `step` apart.
template <int kCount>
struct OwnKeys {
  // Of the first, in the whole array.
  int64_t number;
  int count;
  uint32_t step;

  // The thread's first key is at `position` in a tile that has `keys` from `start` on.
  JB_DEVICE OwnKeys(int64_t start, int position, int keys, uint32_t step)
      : number(start + position),
        count(least(ceil_div<uint32_t>(most(keys - position, 0), step), kCount)),
        step(step) {}

  // A bit for each key that the tile lacks, and all the bits above.
  JB_DEVICE uint32_t missing() const { return ~0u << count; }

  // Loads from an array that has an element for each key, `kPitch` apart.
  template <int kPitch = 1, class T>
  JB_DEVICE void load(const T* array, T (&values)[kCount]) const {
    const T* from = array + number * kPitch;
    if (count == kCount) {
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] = from[i * step * kPitch];
    } else {
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] = i < count ? from[i * step * kPitch] : 0;
    }
  }

  // The same for keys of `width` bytes.
  template <class Word>
  JB_DEVICE void load(const std::byte* keys, int width, Word (&words)[kCount]) const {
    visit_key<Word>(width, [&]<class T>(T) {
      const T* from = pinned(reinterpret_cast<const T*>(keys) + number);
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) words[i] = to_word<Word>(i < count ? from[i * step] : T{0});
    });
  }
};

}  // namespace baracuda::cuda
