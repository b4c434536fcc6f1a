// Finds a block's chunk among the buckets of a row.

#pragma once

#include "base/bucket_chunks.h"
#include "cuda/block.cuh"

namespace baracuda::cuda {

struct BucketChunk {
  int bucket;
  // In the row.
  uint32_t bucket_begin, begin;
  int count;
  // The numbers of the bucket's chunks.
  int first_chunk, end_chunk;

  // Finds one of the row's chunks. The whole block has to call it.
  template <int kThreads, int kMaxBuckets>
  JB_DEVICE void find(const BucketChunks& buckets, uint32_t row, int number) {
    bool is_past[ceil_div(kMaxBuckets - 1, kThreads)];
    int next = 1 + thread_index();
    JB_UNROLL
    for (bool& past : is_past) {
      past = next < buckets.count && buckets.first_chunk(row, next) <= number;
      next += kThreads;
    }
    bucket = 0;
    JB_UNROLL
    for (const bool past : is_past) bucket += __syncthreads_count(past);

    first_chunk = buckets.first_chunk(row, bucket);
    end_chunk = buckets.first_chunk(row, bucket + 1);
    bucket_begin = buckets.starts_of(row)[bucket];
    const uint32_t size = buckets.starts_of(row)[bucket + 1] - bucket_begin;
    const uint32_t each = ceil_div<uint32_t>(size, end_chunk - first_chunk);
    const uint32_t earlier = least((number - first_chunk) * each, size);
    begin = bucket_begin + earlier;
    count = static_cast<int>(least(size - earlier, each));
  }
};

}  // namespace baracuda::cuda
