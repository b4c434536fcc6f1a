// What a radix sort needs to know of its keys, and how its passes go over a long row.
//
// The sort is stable, and takes the least significant *digit* first. Some keys are *left out*: they
// end up behind the others, in their own order.

#pragma once

#include "base/call.h"
#include "base/key_order.h"

namespace baracuda {

// Rows of up to so many keys are sorted without a workspace. Stored programs rely on that.
inline constexpr int kMaxShortSort = 4096;

struct SortKeys {
  // [rows, length, parts], of elements that are `width` bytes wide.
  const std::byte* data;
  int64_t rows;
  int length, parts, width;
  KeyOrder order;
  // If not null, it leaves out the keys where it is false.
  const uint8_t* where;
  // The keys of groups are read as unsigned, and left out from `limit` on.
  bool are_groups;
  uint32_t limit;
  // On CUDA, null or a word that is not zero if a census has made the sort needless.
  const uint32_t* verdict;

  // What holds a key's part while it is sorted on CUDA.
  JB_INLINE int word_bytes() const { return are_groups ? 4 : most(width, 4); }
};

// Some bits of the ordinal of one part.
struct Digit {
  uint8_t part, shift, bits;
};

// The passes over long rows on CUDA. The keys and their places go back and forth between two
// buffers, and end in the first.
struct Passes {
  static constexpr int kMaxCount = 16, kMaxDigitBits = 9;
  static constexpr int kThreads = 384, kFewKeys = 9;
  static constexpr int kShortcutBins = 256, kMaxShortcutBin = 4096;
  static constexpr int many_keys(int word_bytes) { return word_bytes == 4 ? 24 : 16; }
  static constexpr int tally_keys(int thread_keys) { return thread_keys == kFewKeys ? 4 : 16; }

  // What the blocks of a row share. It starts as zeros.
  struct RowState {
    // A bit for each pass in whose digit some keys differ. The other passes are skipped.
    uint32_t needed;
    uint32_t left_out;
    uint32_t tickets[kMaxCount];
    // The needed passes that a shortcut stands in for.
    alignas(uint64_t) uint32_t cut_short;
  };

  int count;
  Digit digits[kMaxCount];
  // The values of the widest digit, and one for the keys that are left out, in pairs.
  int bin_pairs;
  // A larger tile writes longer stretches, and a smaller one is done sooner.
  int thread_keys;
  Divider tiles_per_row, tallies_per_row;
  // For sorted words of eight bytes: see `cuda/shortcut.cu`.
  bool tries_shortcut;

  // These start as zeros.
  RowState* rows;
  uint32_t* totals;    // [rows, count, 2 * bin_pairs]
  uint64_t* statuses;  // [rows, count, tiles_per_row - 1, bin_pairs]

  // Whether the places are wanted, and the sorted keys, which needs keys of one part.
  bool gives_places, gives_words;
  // The sorted keys have their own width.
  std::byte* words[2];
  int32_t* places[2];
  // Whether a buffer holds words of four bytes in pairs with their places, until the last pass.
  bool has_pairs[2];
};

// A large inverse is written by way of *windows* of 2^`bits` places, and a block puts together a
// *pane* of 2^kPaneBits: see `cuda/unsort.cu`.
struct Windows {
  static constexpr int kMaxCount = 512, kPaneBits = 14;

  // Of each row. Zero if the inverse is written directly.
  int count, panes, bits;
  // Whether each window is sorted into its panes.
  bool is_sorted_twice;
  // [rows, length], in the sorted order.
  const int32_t* places;
  // [rows, length]: places with their values, and then places within their panes.
  uint64_t* pairs;
  uint16_t* pane_places;
  // These start as zeros. All but the first are for the second sort.
  uint32_t* sizes;         // [rows, count]
  uint32_t* pane_sizes;    // [rows, panes]
  uint32_t* sorted_tiles;  // [rows, count]
  uint64_t* tickets;
  // As in `SortKeys`.
  const uint32_t* verdict;
};

}  // namespace baracuda
