#include "ops/segments/cuda/portions.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kScanThreads = 1024;

// A row's last chunk is left out: nothing starts after it.
__global__ void __launch_bounds__(kShareThreads)
    total_chunks(const __grid_constant__ Partition partition, Divider chunks_per_row) {
  // Backwards, so that the cache is left with the counts that the next kernel needs first.
  uint32_t row = gridDim.x - 1 - blockIdx.x;
  const int chunk = chunks_per_row.take_digit(row);
  const uint32_t total = total_of_chunk(partition, row, chunk);
  if (thread_index() == 0) partition.table_of(row)[chunk] = total;
}

// Turns a row's totals into starts.
__global__ void __launch_bounds__(kScanThreads)
    scan_chunks(const __grid_constant__ Partition partition) {
  // Odd, so that the threads' entries lie on different banks.
  constexpr int kEach = 11;
  __shared__ uint32_t entries[kEach * kScanThreads];
  const AddUpTo add = {static_cast<uint32_t>(partition.size)};
  uint32_t* own = entries + thread_index() * kEach;
  uint32_t carried = 0;
  for (int done = 0; done < partition.num_chunks; done += kEach * kScanThreads) {
    int32_t* table = partition.table_of(blockIdx.x) + done;
    const int left = partition.num_chunks - done;
    JB_UNROLL
    for (int k = 0, i = thread_index(); k < kEach; ++k, i += kScanThreads) {
      entries[i] = i < left - 1 ? table[i] : 0;
    }
    __syncthreads();
    uint32_t totals[kEach], sum = 0;
    JB_UNROLL
    for (int k = 0; k < kEach; ++k) sum = add(sum, totals[k] = own[k]);
    const Scanned scanned = scan<kScanThreads>(sum, add);
    sum = add(carried, scanned.before);
    JB_UNROLL
    for (int k = 0; k < kEach; ++k) {
      own[k] = sum;
      sum = add(sum, totals[k]);
    }
    carried = add(carried, scanned.total);
    __syncthreads();
    JB_UNROLL
    for (int k = 0, i = thread_index(); k < kEach; ++k, i += kScanThreads) {
      if (i < left) table[i] = entries[i];
    }
  }
}

}  // namespace

void tabulate_chunks(const Partition& partition, cudaStream_t stream) {
  const int totals = partition.num_chunks - 1;
  launch<kShareThreads>(total_chunks, partition.table_rows() * totals, 0, stream, partition,
                        Divider(totals));
  if (partition.num_chunks > kShareThreads) {
    launch<kScanThreads>(scan_chunks, partition.table_rows(), 0, stream, partition);
  }
}

}  // namespace baracuda::cuda
