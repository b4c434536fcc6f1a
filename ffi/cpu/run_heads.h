// Finds the first key, or *head*, of each run in a tile, and writes the runs to their slots.
//
// A vectorised pass over the tile marks the heads in bit masks. A second pass, with the tile still
// in the cache, visits the set bits alone, so its work follows the number of runs and not of keys.

#pragma once

#include <utility>

#include "base/encoding.h"
#include "cpu/flags.h"

namespace baracuda::cpu {

// The longest tile: its masks are on the stack, and its keys stay in the second-level cache.
inline constexpr int kMaxTileKeys = 32 * 1024;

// Up to this size, padding a whole row first costs less than a loop of unpredictable length.
inline constexpr int kFewSlots = 64;

JB_INLINE uint64_t bits_below(int bit) { return (uint64_t{1} << bit) - 1; }

// The loop's fixed bound keeps the compiler from calling memcpy for a few bytes.
template <class Key>
JB_INLINE void copy_key(const Key* from, ptrdiff_t parts, Key* to) {
  for (size_t part = 0; part < kMaxKeyBytes / sizeof(Key); ++part) {
    to[part] = from[part];
    if (ptrdiff_t(part) + 1 == parts) break;
  }
}

// The heads among `elements` consecutive keys of one row. With `kParts`, a key is several of `Key`.
template <class Key, bool kMasked, bool kParts = false>
class RunHeads {
 public:
  // `sorted` stands in for the operand's keys. A key before it and a word's after it must be
  // readable.
  RunHeads(const Encoding& encoding, int64_t row, int column, int elements,
           const Key* sorted = nullptr)
      : encoding_(encoding),
        row_(row),
        column_(column),
        elements_(elements),
        start_(row * encoding.length + column),
        keys_(sorted ? sorted : reinterpret_cast<const Key*>(encoding.keys) + start_ * parts()) {}

  JB_INLINE Progress find_heads() {
    Progress progress = {0, 0};
    for (int first = 0, word = 0; first < elements_; first += kWordBits, ++word) {
      const int count = least(kWordBits, elements_ - first);
      const bool starts_row = column_ + first == 0;
      uint64_t heads = encoding_.equality.is_float ? changes<true>(first, count, starts_row)
                                                   : changes<false>(first, count, starts_row);
      uint64_t valid = ~uint64_t{0} >> (kWordBits - count);
      if constexpr (kMasked) {
        const uint8_t* where = encoding_.where + start_ + first;
        uint8_t flags[kWordBits] = {};
        memcpy(flags, where, count);
        valid = valid_[word] = pack_flags(flags, count);
        heads = valid & (heads | ~(valid << 1 | (!starts_row && where[-1])));
      }
      heads_[word] = heads;
      const int last_head = heads ? std::bit_width(heads) - 1 : 0;
      progress = progress.then({std::popcount(heads), std::popcount(valid >> last_head)});
    }
    return progress;
  }

  // `before` is the row's progress up to the tile, and `own` is what `find_heads` returned.
  JB_INLINE void write(Progress before, Progress own) const {
    encoding_.index ? write_runs<true>(before) : write_runs<false>(before);
    if (column_ + elements_ == encoding_.length) {
      const Progress all = before.then(own);
      encoding_.num_runs[row_] = all.runs;
      if (0 < all.runs && all.runs <= encoding_.size) {
        encoding_.counts[row_ * encoding_.size + all.runs - 1] = all.tail;
      }
    }
    if (encoding_.inverse) write_inverse(before.runs);
  }

 private:
  JB_INLINE ptrdiff_t parts() const { return kParts ? encoding_.parts : 1; }

  template <bool kIndex>
  JB_INLINE void write_runs(Progress before) const {
    const int64_t slots = row_ * encoding_.size;
    const ptrdiff_t parts = this->parts();
    Key* values = reinterpret_cast<Key*>(encoding_.values) + slots * parts;
    int32_t* counts = encoding_.counts + slots;
    int32_t* index = kIndex ? encoding_.index + slots : nullptr;
    const Key* keys = keys_;
    const int size = encoding_.size, column = column_, elements = elements_;

    // A run's length is the number of unmasked elements between its head and the next. So a head
    // completes the slot before its own, and the first that finds no slot is the last to matter.
    int passed = 0, passed_at_head = -before.tail;
    int32_t unused;
    int32_t* open_count =
        0 < before.runs && before.runs <= size ? counts + before.runs - 1 : &unused;
    ptrdiff_t slot = before.runs;
    for (int first = 0, word = 0; first < elements; first += kWordBits, ++word) {
      for (uint64_t heads = heads_[word]; heads; heads &= heads - 1, ++slot) {
        const int bit = std::countr_zero(heads);
        const int here =
            kMasked ? passed + std::popcount(valid_[word] & bits_below(bit)) : first + bit;
        *open_count = here - std::exchange(passed_at_head, here);
        if (slot >= size) return;
        open_count = counts + slot;
        copy_key(keys + (first + bit) * parts, parts, values + slot * parts);
        if constexpr (kIndex) index[slot] = column + first + bit;
      }
      if constexpr (kMasked) passed += std::popcount(valid_[word]);
    }
  }

  template <bool kFloat>
  JB_INLINE uint64_t changes(int first, int count, bool starts_row) const {
    const KeyComparer<Key> comparer(encoding_.equality);
    const ptrdiff_t parts = this->parts();
    const Key* keys = keys_ + first * parts;
    const auto differs = [&](ptrdiff_t i) -> uint8_t {
      if constexpr (!kFloat) return keys[i] != keys[i - parts];
      return comparer.template differs<true>(keys[i], keys[i - parts]) != 0;
    };
    if constexpr (kParts) return any_part(differs, starts_row, count) | starts_row;
    uint8_t flags[kWordBits] = {};
    // A loop of fixed length is the faster even for a short row. It reads into the neighbouring
    // rows, so it cannot serve at the ends of the array.
    const int64_t position = start_ + first;
    if (position > 0 && position + kWordBits <= encoding_.rows * encoding_.length) {
      for (ptrdiff_t i = 0; i < kWordBits; ++i) flags[i] = differs(i);
      return pack_flags(flags, count) | starts_row;
    }
    for (ptrdiff_t i = position == 0; i < count; ++i) flags[i] = differs(i);
    return pack_flags(flags, count) | starts_row;
  }

  // A bit for each key from `begin` up to `end`, which is set if one of its elements `differs`.
  template <class Differs>
  JB_INLINE uint64_t any_part(Differs differs, int begin, int end) const {
    const ptrdiff_t parts = this->parts();
    uint8_t flags[(kWordBits + 1) * kMaxKeyBytes];
    for (ptrdiff_t i = begin * parts; i < end * parts; ++i) flags[i] = differs(i);
    memset(flags + end * parts, 0, kMaxKeyBytes);
    const __uint128_t own_flags = ~__uint128_t{0} >> 8 * (kMaxKeyBytes - parts);
    uint64_t word = 0;
    for (int key = begin; key < end; ++key) {
      __uint128_t window;
      memcpy(&window, flags + key * parts, kMaxKeyBytes);
      word |= uint64_t{(window & own_flags) != 0} << key;
    }
    return word;
  }

  void write_inverse(int runs_before) const {
    int32_t* inverse = encoding_.inverse + start_;
    const int size = encoding_.size;
    for (int i = 0, slot = runs_before - 1; i < elements_; ++i) {
      slot += heads_[i / kWordBits] >> i % kWordBits & 1;
      const bool valid = !kMasked || (valid_[i / kWordBits] >> i % kWordBits & 1);
      inverse[i] = valid ? least(slot, size) : size;
    }
  }

  const Encoding& encoding_;
  int64_t row_;
  int column_, elements_;
  int64_t start_;
  const Key* keys_;
  uint64_t heads_[kMaxTileKeys / kWordBits];
  uint64_t valid_[kMasked ? kMaxTileKeys / kWordBits : 1];
};

template <class Key>
void pad(const Encoding& encoding, int64_t row, Slots slots) {
  const int64_t first = row * encoding.size + slots.begin;
  const int count = slots.end - slots.begin;
  const Key fill = *reinterpret_cast<const Key*>(encoding.fill.of_row(row));
  std::fill_n(reinterpret_cast<Key*>(encoding.values) + first * encoding.parts,
              int64_t{count} * encoding.parts, fill);
  std::fill_n(encoding.counts + first, count, 0);
  if (encoding.index) std::fill_n(encoding.index + first, count, encoding.length);
}

// Encodes and pads a row that is one tile.
template <class Key, bool kMasked, bool kParts = false>
void encode_row(const Encoding& encoding, int64_t row, const Key* sorted = nullptr) {
  RunHeads<Key, kMasked, kParts> heads(encoding, row, 0, encoding.length, sorted);
  const Progress own = heads.find_heads();
  pad<Key>(encoding, row,
           {encoding.size <= kFewSlots ? 0 : least(own.runs, encoding.size), encoding.size});
  heads.write({0, 0}, own);
}

}  // namespace baracuda::cpu
