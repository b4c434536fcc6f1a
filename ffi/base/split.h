// On CUDA, a *split* sorts the places of long rows by up to nine bits of their keys, by counting.
// The families `sort` and `bins` both launch it.
//
// A first split takes the keys' high bits. If there are others, it leaves a *bucket* for each value
// of the high ones, of *words* that hold a key's low bits above its place. A second split may then
// sort each bucket by those.

#pragma once

#include "base/bucket_chunks.h"
#include "base/call.h"

namespace baracuda {

struct Split {
  static constexpr int kMaxDigitBits = 9, kMaxBins = (1 << kMaxDigitBits) + 1, kMaxTileBits = 14;
  // So many bins' tallies of a tile lie side by side. More would leave their scan to too few
  // blocks.
  static constexpr int kBinsTogether = kVectorBytes / sizeof(uint32_t);

  // [rows, length], read as unsigned. Those from `limit` on are left out, and come last.
  struct Keys {
    const std::byte* data;
    int width;
    uint32_t limit;
    int64_t rows;
    int length;
  } keys;
  // Each *slab* of a row is sorted by itself, and its places count from its start.
  int slab_length;
  Divider slabs_per_row;

  bool is_second;
  // A key's bits from `shift` on give its bin. Those that are left out pass for `last_key`.
  int bins, shift;
  uint32_t last_key;
  // Of the words that it writes.
  int low_bits, place_bits;
  uint32_t* sorted;  // [rows, length]
  // Of each slab. The last has the keys that are left out.
  BucketChunks buckets;

  int tile_bits;
  Divider tiles_per_slab;
  // While a tile is sorted, if a word cannot hold both a key and its position.
  bool sets_low_bits_aside;
  // [bins / kBinsTogether, tallies_pitch()]: the keys in all the tiles before each.
  Vector* tallies;

  // A split that leaves no low bits writes these for the keys below `counted`.
  int32_t* counts;  // [rows, num_groups]
  int num_groups, counted;

  JB_INLINE int64_t slabs() const { return keys.rows * slabs_per_row.divisor; }
  JB_INLINE uint32_t tallies_pitch() const { return 1 + slabs() * tiles_per_slab.divisor; }
  int64_t tallies_bytes() const {
    check_block_count(slabs() * tiles_per_slab.divisor);
    return int64_t{tallies_pitch()} * ceil_div(bins, kBinsTogether) * kVectorBytes;
  }
  int64_t starts_bytes() const { return slabs() * (bins + 1) * int64_t{sizeof(uint32_t)}; }

  // Where a slab starts in the whole array, and its length.
  JB_INLINE int64_t start_of(uint32_t slab) const {
    const int number = slabs_per_row.take_digit(slab);
    return int64_t{slab} * keys.length + number * slab_length;
  }
  JB_INLINE int length_of(uint32_t slab) const {
    return least<int>(keys.length - slabs_per_row.take_digit(slab) * slab_length, slab_length);
  }

  // These leave the memory, and the length of the buckets' chunks, to the caller. A word has to
  // hold the low bits and a place in a slab.
  static Split first(const Keys& keys, int slab_length, int low_bits, const Device& device) {
    constexpr int kMinTileBits = 11;
    Split split = {keys, slab_length, Divider(ceil_div<int64_t>(keys.length, slab_length))};
    split.shift = split.low_bits = low_bits;
    split.place_bits = std::bit_width(slab_length - 1u);
    split.bins = split.buckets.count = ceil_div(keys.limit, 1u << low_bits) + 1;
    split.last_key = (split.bins - 1) << low_bits;
    // A larger tile writes longer stretches, and a smaller one is done sooner.
    const int room = 32 - std::bit_width(split.last_key);
    const uint64_t for_each_multiprocessor = keys.rows * keys.length / device.multiprocessors;
    split.tile_bits =
        std::clamp<int>(int(std::bit_width(for_each_multiprocessor)) - 1, kMinTileBits,
                        room < kMaxTileBits ? kMaxTileBits - 1 : kMaxTileBits);
    split.sets_low_bits_aside = room < split.tile_bits;
    split.tiles_per_slab = Divider(((slab_length - 1) >> split.tile_bits) + 1);
    return split;
  }

  Split second() const {
    // Only a word of the last bin can have all its bits set.
    const Keys words = {reinterpret_cast<std::byte*>(sorted), sizeof(uint32_t), ~0u, keys.rows,
                        keys.length};
    Split split = {words,      slab_length, slabs_per_row, /*is_second=*/true, 1 << low_bits,
                   place_bits, ~0u};
    split.buckets = buckets;
    split.tile_bits = buckets.chunk_bits;
    split.tiles_per_slab = Divider(buckets.chunks_per_row(slab_length));
    return split;
  }
};

}  // namespace baracuda
