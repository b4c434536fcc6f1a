// A block's share of `Buckets`: first a tile, and then a chunk.

#pragma once

#include "base/buckets.h"
#include "cuda/scan.cuh"

namespace baracuda::cuda {

struct BucketTile {
  // In the batch.
  uint32_t number;
  int64_t start;
  int column, count;

  JB_DEVICE BucketTile(const Buckets& buckets, uint32_t number) : number(number) {
    uint32_t row = number;
    column = buckets.tiles_per_row.take_digit(row) << buckets.tile_bits;
    start = int64_t{row} * buckets.length + column;
    count = least(buckets.length - column, 1 << buckets.tile_bits);
  }

  // Counts the tile's entries, and records where the buckets start.
  template <class Sort, class Entries>
  JB_DEVICE void count_buckets(const Buckets& buckets, const Sort& sort,
                               const Entries& entries) const {
    if (const int end = buckets.count + thread_index(); end < buckets.starts.bins)
      buckets.starts.own(end, number) = count;
    sort.count(entries, [&](int bucket, uint32_t slot, uint32_t) {
      buckets.starts.own(bucket, number) = slot;
    });
  }
};

struct BucketChunk {
  uint32_t row;
  // It is the buckets' count if no chunk is left for the block.
  int bucket;
  // In the sorted row.
  uint32_t bucket_start, bucket_size;
  // The bucket's chunks: those before this one, and all.
  int earlier, peers;
  // In the bucket.
  int begin, count;

  // Finds one of the batch's chunks. The whole block has to call it.
  template <int kThreads>
  JB_DEVICE static BucketChunk find(const Buckets& buckets, uint32_t in_batch = blockIdx.x) {
    __shared__ BucketChunk found;
    uint32_t row = in_batch, number = buckets.chunks_per_row.take_digit(row);
    JB_NO_UNROLL
    for (int done = 0; done < buckets.count; done += kThreads) {
      const int bucket = done + thread_index();
      const bool exists = bucket < buckets.count;
      const uint32_t start = exists ? buckets.start(row, bucket) : 0,
                     size = exists ? buckets.start(row, bucket + 1) - start : 0;
      const int peers = exists ? buckets.chunks_for(size) : 0;
      const Scanned chunks = scan_sum<kThreads>(peers);
      if (const uint32_t earlier = number - chunks.before; earlier < peers) {
        const uint32_t each = ceil_div<uint32_t>(size, peers), begin = least(earlier * each, size);
        found = {row,          bucket, start,      size,
                 int(earlier), peers,  int(begin), int(least(size - begin, each))};
      }
      __syncthreads();
      if (number < chunks.total) return found;
      number -= chunks.total;
    }
    return {row, buckets.count};
  }
};

}  // namespace baracuda::cuda
