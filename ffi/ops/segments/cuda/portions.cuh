// Finds a block's portion of a partition.
//
// That takes the slot at which the block's chunk starts, which is the sum of all earlier counts. So
// a small kernel first adds up each chunk into a table. Where there are so many rows that a block
// can have one to itself, it *walks* the row instead: it takes the portions in turn, and keeps the
// sum.

#pragma once

#include "cuda/scan.cuh"
#include "cuda/staging.cuh"
#include "cuda/stream.h"
#include "ops/segments/partition.h"

namespace baracuda::cuda {

// Fills the partition's table. A row of up to kPortionThreads chunks gets their totals, which each
// block scans for itself to save a launch. A longer row gets their starts.
void tabulate_chunks(const Partition& partition, const Stream& stream);

// The reach of a chunk that is not its row's last, by a warp or else by the block, with a `scan`.
template <int kThreads = kPortionThreads>
JB_DEVICE uint32_t total_of_chunk(const Partition& partition, int64_t row, int chunk) {
  constexpr int kBatch = 16;
  const int thread = threadIdx.x % kThreads;
  const Advance advance = partition.advance();
  const Integers& format = advance.by_starts ? partition.starts : partition.counts;
  uint32_t sum = 0, largest = 0;
  visit_width<8>(format.width, [&]<class Integer>(Integer) {
    const Integer* next = reinterpret_cast<const Integer*>(format.data) +
                          partition.first_count(row) + chunk * partition.chunk_segments + thread;
    JB_NO_UNROLL
    for (int left = partition.chunk_segments + advance.by_starts - thread; left > 0;
         left -= kBatch * kThreads) {
      Integer batch[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) batch[k] = k * kThreads < left ? next[k * kThreads] : 0;
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        // Most chunks end within half a batch.
        if (k == kBatch / 2 && left <= k * kThreads) break;
        const uint32_t each = format.clamp(batch[k], advance.size);
        sum = least(sum + each, advance.size);
        largest = most(largest, each);
      }
      next += kBatch * kThreads;
    }
  });
  uint32_t reach = advance.by_starts ? largest : sum;
  if constexpr (kThreads > kWarpSize) {
    reach = scan<kThreads>(reach, advance).total;
  } else {
    JB_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      reach = advance(reach, __shfl_xor_sync(kAllLanes, reach, distance));
    }
  }
  return reach;
}

// The last chunk whose first step is not after `step`.
JB_DEVICE Chunk search_chunks(const Partition& partition, const int32_t* starts, uint32_t step) {
  // So far ahead, the table is fetched for later blocks. The data has pushed it out of the cache.
  constexpr int kAhead = 1024;
  int low = 0, high = partition.num_chunks;
  // Even counts put it near this guess, where each warp looks by itself.
  const int guess =
      static_cast<int>(float(step) * float(high) / float(partition.num_steps.divisor));
  const int nearby = most(least(guess - kWarpSize / 2, high - kWarpSize), 0),
            own = nearby + thread_index() % kWarpSize;
  const int start = starts[own];
  if (thread_index() == 0) prefetch_sector(starts + least(guess + kAhead, high - 1));
  const int passed = __popc(__ballot_sync(kAllLanes, partition.first_step(own, start) <= step));
  if (0 < passed && passed < kWarpSize) {
    return {nearby + passed - 1, __shfl_sync(kAllLanes, start, passed - 1),
            __shfl_sync(kAllLanes, start, passed)};
  }

  // Otherwise the whole block probes, at first beside that.
  passed == 0 ? high = nearby : low = nearby + kWarpSize - 1;
  int first = passed == 0 ? most(high - kPortionThreads, 0) : low, stride = 1;
  while (high - low > 1) {
    const int probe = first + thread_index() * stride;
    const int reached =
        __syncthreads_count(probe < high && partition.first_step(probe, starts[probe]) <= step);
    if (reached > 0) low = first + (reached - 1) * stride;
    if (reached < kPortionThreads) high = least(high, first + reached * stride);
    first = low;
    stride = ceil_div<uint32_t>(high - low, kPortionThreads);
  }
  return partition.chunk(starts, low);
}

JB_DEVICE Portion find_portion(const Partition& partition, uint32_t number) {
  const uint32_t step = partition.num_steps.take_digit(number);
  const int64_t row = int64_t{number} * partition.rows_per_block;
  const int chunks = partition.num_chunks;
  if (chunks == 1) return partition.portion(row, step, {0, 0, partition.size});

  const int32_t* table = partition.table_of(row);
  if (chunks > kPortionThreads) {
    return partition.portion(row, step, search_chunks(partition, table, step));
  }
  __shared__ Chunk found;
  const int i = thread_index();
  const Advance advance = partition.advance();
  const uint32_t total = i < chunks - 1 ? table[i] : advance.size;
  const uint32_t start = scan<kPortionThreads>(total, advance).before, end = advance(start, total);
  if (i < chunks && partition.first_step(i, start) <= step &&
      step < partition.first_step(i + 1, end)) {
    found = {i, static_cast<int>(start), static_cast<int>(end)};
  }
  __syncthreads();
  return partition.portion(row, step, found);
}

// Calls `visit(portion)` for the block's portion, or for each of its row's if the blocks walk rows.
template <class Visit>
JB_DEVICE void for_each_portion(const Partition& partition, uint32_t number, Visit visit) {
  Chunk chunk = {-1, 0, 0};
  uint32_t step = 0;
  do {
    if (partition.walks_rows && step == partition.first_step(chunk.number + 1, chunk.end)) {
      const bool is_last = ++chunk.number == partition.num_chunks - 1;
      chunk.start = chunk.end;
      chunk.end = is_last ? partition.size
                          : partition.advance()(chunk.start,
                                                total_of_chunk(partition, number, chunk.number));
    }
    visit(partition.walks_rows ? partition.portion(number, step, chunk)
                               : find_portion(partition, number));
    if (!partition.walks_rows) return;
    __syncthreads();
  } while (++step < partition.num_steps.divisor);
}

}  // namespace baracuda::cuda
