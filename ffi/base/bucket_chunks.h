// Cuts the *buckets* of a row, whose sizes only the device knows, into *chunks* for its blocks.
//
// A bucket has a chunk of its own, and another for each multiple of the chunks' length among its
// places. So its first chunk follows from its start alone, and every chunk has a bucket.

#pragma once

#include "base/portable.h"

namespace baracuda {

struct BucketChunks {
  // Of each row.
  int count;
  // A chunk has up to 2^`chunk_bits` elements.
  int chunk_bits;
  uint32_t* starts;  // [rows, count + 1]

  int64_t chunks_per_row(int64_t length) const { return count + (length >> chunk_bits); }

  JB_INLINE uint32_t* starts_of(int64_t row) const { return starts + row * (count + 1); }

  JB_INLINE int first_chunk(int64_t row, int bucket) const {
    return bucket + (starts_of(row)[bucket] >> chunk_bits);
  }
};

}  // namespace baracuda
