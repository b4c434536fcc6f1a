// The arrays of a run-length encoding, which the families `encode` and `sort` both write.

#pragma once

#include "base/call.h"
#include "base/key_order.h"

namespace baracuda {

struct Encoding {
  const std::byte* keys;
  const uint8_t* where;  // Or null, like `index` and `inverse`.
  Fill fill;
  Equality equality;
  std::byte* values;
  int32_t *counts, *num_runs, *index, *inverse;

  // Each row has `length` keys and `size` slots.
  int64_t rows;
  int length, size;
  Divider by_length, by_size;
  // The elements that make up a key.
  int parts;
  Divider by_parts;
  // Whether they have a sign, as floats do.
  bool is_signed;

  // The parts that `merge_parts` has made one of.
  int merged = 1;

  // Of each part.
  JB_INLINE int key_bytes() const { return fill.width * merged; }

  JB_INLINE KeyOrder key_order() const {
    return {equality, is_signed ? each_part(uint64_t{1} << (8 * fill.width - 1)) : 0};
  }

  // Repeats an element's bits for each part that was merged.
  JB_INLINE uint64_t each_part(uint64_t bits) const {
    for (int parts = 1; parts < merged; parts *= 2) bits |= bits << 8 * fill.width * parts;
    return bits;
  }

  // Integer parts that fill a word are equal if that is, and so can pass for a key of one part. Its
  // first is then the lowest.
  void merge_parts();
};

inline constexpr int kMaxKeyBytes = 16;

// x, fill_value[, where] -> values, counts, num_runs[, index][, inverse], workspace, with the
// attributes `equal_nan`, `index` and `inverse`. If it `has_parts`, `x` and `values` have a further
// axis, of two or more elements and up to kMaxKeyBytes.
Encoding check_encoding(const Call& call, bool has_parts);

// The slots from `begin` up to `end`.
struct Slots {
  int begin;
  int end;
};

// What some consecutive keys of a row hold.
struct Progress {
  int runs;
  // The unmasked keys since the last run started, or all of them if none did.
  int tail;

  JB_INLINE Progress then(Progress next) const {
    return {runs + next.runs, next.runs > 0 ? next.tail : tail + next.tail};
  }
};

// What a tile tells the later tiles of its row: its own progress, or the row's up to its end. It is
// one word, so that a single store publishes it. Zero means nothing yet.
struct TileStatus {
  enum Scope : uint32_t { kEmpty, kOfTile, kOfRowSoFar };

  uint64_t word;

  JB_INLINE static TileStatus of(Scope scope, Progress progress) {
    return {uint64_t{scope} << 62 | uint64_t(progress.runs) << 31 | uint64_t(progress.tail)};
  }
  JB_INLINE Scope scope() const { return static_cast<Scope>(word >> 62); }
  JB_INLINE Progress progress() const {
    return {static_cast<int>(word >> 31 & kMaxInt32), static_cast<int>(word & kMaxInt32)};
  }
};

}  // namespace baracuda
