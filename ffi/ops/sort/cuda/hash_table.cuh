// A row's hash table of ordinals in shared memory, with open addressing.
//
// A *cell* has an ordinal and a *note*, whose meaning is the user's. The first cell is kept for the
// ordinal that marks the others as vacant. Those are a prime number, so a search reaches them all
// whatever its stride, and more than the row's keys, so it ends.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

template <class Word>
struct HashTable {
  static constexpr Word kVacant = ~Word{0};
  static constexpr int kStrideBits = 6;

  // For a row of more than 2^kStrideBits keys.
  static int cells_for(int length) {
    for (int prime = length + length / 6;; ++prime) {
      int factor = 2;
      while (factor * factor <= prime && prime % factor != 0) ++factor;
      if (factor * factor > prime) return 1 + prime;
    }
  }

  // These have the cells of several tables. This one's are `first` and the `prime` after it.
  Word* ordinals;
  uint32_t* notes;
  uint32_t first, prime;

  // Where the search for an ordinal starts.
  JB_DEVICE uint32_t home(Word ordinal) const {
    // A single product would crowd the multiples of some numbers.
    const uint32_t hash = (scrambled(ordinal) ^ scrambled(ordinal) >> 15) * 0x85ebca6b;
    return (uint64_t{hash} * prime + (uint64_t{first} << 32 | ~0u)) >> 32;
  }

  // Returns what the cell held.
  JB_DEVICE Word take_if_vacant(uint32_t cell, Word ordinal) const {
    using Atomic = std::conditional_t<sizeof(Word) == 8, unsigned long long, unsigned>;
    return atomicCAS(reinterpret_cast<Atomic*>(ordinals + cell), kVacant, ordinal);
  }

  // Goes on from a cell that `held` something, and tells whether the ordinal is new. The warp stays
  // together, since lanes that left the loop one by one would not meet again soon.
  JB_DEVICE bool insert(Word ordinal, uint32_t& cell, Word held) const {
    bool is_taken = held != ordinal && held != kVacant;
    while (__any_sync(kAllLanes, is_taken)) {
      if (is_taken) held = take_if_vacant(cell = next(cell, ordinal), ordinal);
      is_taken = held != ordinal && held != kVacant;
    }
    return held != ordinal;
  }

  // The table has to hold the ordinal.
  JB_DEVICE uint32_t find(Word ordinal) const {
    uint32_t cell = home(ordinal);
    while (ordinals[cell] != ordinal) cell = next(cell, ordinal);
    return cell;
  }

  // Zero for kVacant alone, whose home is therefore the first cell.
  JB_DEVICE static uint32_t scrambled(Word ordinal) {
    if constexpr (sizeof(Word) == 4) return (ordinal + 1) * 0x9e3779b9;
    return (uint64_t{ordinal} + 1) * 0x9e3779b97f4a7c15 >> 32 | (ordinal != kVacant);
  }

  JB_DEVICE uint32_t next(uint32_t cell, Word ordinal) const {
    cell -= 1 + (scrambled(ordinal) >> (32 - kStrideBits));
    return int(cell) > int(first) ? cell : cell + prime;
  }
};

}  // namespace baracuda::cuda
