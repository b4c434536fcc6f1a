// On CUDA, the keys of a long row that share their high bits make a *bucket*. The families `sort`
// and `bins` both work on one bucket at a time.
//
// Each tile is sorted by bucket, and stays where it is. So nothing has to be counted beforehand,
// and a bucket is read as one *stretch* from each tile.
//
//   tiles      |aabbbc|abbccc|aaabcc|
//   bucket b      bbb   bb       b
//
// A bucket is then cut into equal *chunks*, one for each block. Only the device knows how many.

#pragma once

#include "base/tallies.h"

namespace baracuda {

struct Buckets {
  static constexpr int kMaxHighBits = 9, kMaxCount = (1 << kMaxHighBits) + 1;

  int64_t rows;
  int length;
  // Keys from `limit` on are left out. They have the last of a row's `count` buckets.
  uint32_t limit;
  int low_bits, count;
  // A tile has up to 2^`tile_bits` keys.
  int tile_bits;
  Divider tiles_per_row;
  // Both are the most that there can be.
  Divider chunk_length, chunks_per_row;
  // Where each bucket starts in each tile, and where the last one ends.
  Tallies starts;

  static int count_for(uint32_t limit, int low_bits) { return ceil_div(limit, 1u << low_bits) + 1; }

  static Buckets take(int64_t rows, int length, uint32_t limit, int low_bits, int tile_bits,
                      int chunk_length, Workspace& workspace) {
    const int count = count_for(limit, low_bits), tiles = ((length - 1) >> tile_bits) + 1;
    return {rows,
            length,
            limit,
            low_bits,
            count,
            tile_bits,
            Divider(tiles),
            Divider(chunk_length),
            Divider(count + length / chunk_length),
            Tallies::take(rows * tiles, count + 1, workspace)};
  }

  int64_t chunks() const { return rows * chunks_per_row.divisor; }
  JB_INLINE uint32_t low_mask() const { return (1u << low_bits) - 1; }

  // The key itself, or the first of the last bucket.
  JB_INLINE uint32_t in_range(uint32_t key) const {
    return key < limit ? key : uint32_t(count - 1) << low_bits;
  }

  // The keys of all lower buckets.
  JB_INLINE uint32_t start(uint32_t row, int bucket) const {
    const uint32_t tiles = tiles_per_row.divisor;
    return starts.between(bucket, row * tiles, (row + 1) * tiles);
  }

  // An empty bucket has one too.
  JB_INLINE int chunks_for(uint32_t size) const {
    return chunk_length.divide(most(size, 1) - 1) + 1;
  }
};

}  // namespace baracuda
