#include "cuda/shares.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreadRuns = kMaxChunkRuns / kThreads;

template <class Count>
__global__ void __launch_bounds__(kThreads)
    total_chunks(const __grid_constant__ Partition partition, Divider num_chunks) {
  // Backwards, so that the cache is left with the counts that the next kernel needs first.
  const uint32_t entry = gridDim.x - 1 - blockIdx.x;
  uint32_t row = entry;
  const int first_run = num_chunks.take_digit(row) * partition.chunk_runs;
  const int runs = least(partition.chunk_runs, partition.runs - first_run);
  const Count* counts = reinterpret_cast<const Count*>(partition.counts.data) +
                        partition.first_count(row) + first_run;

  Count raw[kThreadRuns];
  JB_UNROLL
  for (int k = 0; k < kThreadRuns; ++k) {
    const int i = k * kThreads + thread_index();
    raw[k] = i < runs ? counts[i] : 0;
  }
  const AddUpTo add = {static_cast<uint32_t>(partition.size)};
  uint32_t sum = 0;
  JB_UNROLL
  for (const Count count : raw) sum = add(sum, partition.counts.clamp(count, add.limit));
  sum = scan(sum, add).total;
  if (thread_index() == 0) partition.chunk_table[entry] = sum;
}

// Turns a row's totals into starts.
__global__ void __launch_bounds__(kThreads)
    scan_chunks(const __grid_constant__ Partition partition) {
  constexpr int kEach = 16;
  const AddUpTo add = {static_cast<uint32_t>(partition.size)};
  int32_t* table = partition.table_of(blockIdx.x);
  uint32_t carried = 0;
  for (int done = 0; done < partition.num_chunks; done += kEach * kThreads) {
    const int first = done + thread_index() * kEach;
    uint32_t totals[kEach], sum = 0;
    JB_UNROLL
    for (int k = 0; k < kEach; ++k)
      totals[k] = first + k < partition.num_chunks ? table[first + k] : 0;
    JB_UNROLL
    for (const uint32_t total : totals) sum = add(sum, total);
    const Scanned scanned = scan(sum, add);
    uint32_t start = add(carried, scanned.before);
    JB_UNROLL
    for (int k = 0; k < kEach; ++k) {
      if (first + k < partition.num_chunks) table[first + k] = start;
      start = add(start, totals[k]);
    }
    carried = add(carried, scanned.total);
    __syncthreads();
  }
}

}  // namespace

void tabulate_chunks(const Partition& partition, cudaStream_t stream) {
  visit_width<8>(partition.counts.width, [&]<class Count>(Count) {
    launch(total_chunks<Count>, partition.table_rows() * partition.num_chunks, 0, stream, partition,
           Divider(partition.num_chunks));
  });
  if (partition.num_chunks > kThreads) {
    launch(scan_chunks, partition.table_rows(), 0, stream, partition);
  }
}

}  // namespace baracuda::cuda
