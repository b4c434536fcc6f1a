// On CUDA, a *split* sorts the places of long rows by up to nine bits of their keys, by counting.
//
// A tile's *offset* for a bin takes a slot in the sorted tile to its place in the sorted row. It
// counts the keys of the other tiles that go before:
//
//   the earlier tiles' keys up to the bin's end + the later tiles' keys up to its start

#pragma once

#include "base/buckets.h"

namespace baracuda {

inline constexpr int kMaxSplitBits = 9, kMaxSplitTileBits = 14;

// For keys that have no more bits. Those that are left out take the last bin.
struct Split {
  static constexpr int kMaxBins = (1 << kMaxSplitBits) + 1, kMaxGroupsInBytes = 256;
  static constexpr int kMaxTileBitsAtOnce = 12;

  int bins, tile_bits;
  Divider tiles_per_row;
  // Whether all the tiles run at once, so that one kernel does everything.
  bool is_at_once;
  // A split at once keeps the starts of its tiles' bins there, in a layout of its own.
  Tallies tallies;
  // If not null, the tally leaves each key's bin here as a byte, so that the sort has less to read.
  uint32_t* bin_bytes;  // [tiles, 2^tile_bits / 4]
};

// The keys' high bits give buckets, which are split by the low ones. If there are none, the buckets
// are the groups, and are only gathered.
struct BucketSplit {
  // It is a little over a power of two, as are half of the buckets of evenly spread keys.
  static constexpr int kMaxChunkLength = (1 << kMaxSplitTileBits) / 8 * 9;

  Buckets buckets;
  // A block asks the cache for the keys of a tile that is so much later than its own.
  int tiles_ahead;
  // [rows, length]: the sorted tiles, of *words* that hold a key's low bits above its place.
  uint32_t* words;
  int place_bits;
  // Where the bins start in each chunk.
  Tallies tallies;
  // Whether any chunk is left for a second try, and then whether each is.
  uint32_t* pending;
  // Few chunks need it, so it has no more blocks than run at once.
  int second_try_blocks;

  // With no low bits, the keys' positions in their tiles stand in for the words.
  JB_INLINE uint16_t* positions() const { return reinterpret_cast<uint16_t*>(words); }
};

}  // namespace baracuda
