// Fills the table that says where each chunk of counts starts. One kernel adds up each chunk, with
// a block or a warp for each. Another turns those totals into running sums, with a block for each
// row.
//
//   counts   | 2 0 7 | 1 0 2 | 4 1 1 |
//   totals       9       3
//   starts       0       9      12

#include "ops/segments/cuda/portions.cuh"

#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

namespace baracuda::cuda {
namespace {

// A larger block is no faster on a long table, and slower on a short one. The entries for each
// thread are odd, so that neighbours' lie on different banks.
constexpr int kScanThreads = 256, kEach = 21;

// For many short chunks, starting a block for each would take longer than adding them up.
constexpr int kManyChunks = 1024, kShortChunk = 512;

// `kThreads` take a chunk. A row's last is left out: nothing starts after it.
template <int kThreads>
__global__ void __launch_bounds__(kPortionThreads)
    total_chunks(const __grid_constant__ Partition partition, Divider chunks_per_row,
                 uint32_t count) {
  const uint32_t number = blockIdx.x * (kPortionThreads / kThreads) + threadIdx.x / kThreads;
  if (number >= count) return;
  // Backwards, so that the cache is left with the counts that the next kernel needs first.
  uint32_t row = count - 1 - number;
  const int chunk = chunks_per_row.take_digit(row);
  const uint32_t total = total_of_chunk<kThreads>(partition, row, chunk);
  if (threadIdx.x % kThreads == 0) partition.table_of(row)[chunk] = total;
}

// Turns a row's totals into starts.
__global__ void __launch_bounds__(kScanThreads)
    scan_chunks(const __grid_constant__ Partition partition) {
  using Load = cub::BlockLoad<uint32_t, kScanThreads, kEach, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<uint32_t, kScanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  using Store = cub::BlockStore<uint32_t, kScanThreads, kEach, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Store::TempStorage store;
  } exchange;
  __shared__ typename Scan::TempStorage scanning;

  const Advance advance = partition.advance();
  uint32_t carried = 0;
  for (int done = 0; done < partition.num_chunks; done += kEach * kScanThreads) {
    auto* table = reinterpret_cast<uint32_t*>(partition.table_of(blockIdx.x) + done);
    const int left = partition.num_chunks - done;
    uint32_t entries[kEach], total;
    Load(exchange.load).Load(table, entries, left - 1, 0u);
    __syncthreads();
    Scan(scanning).ExclusiveScan(entries, entries, carried, advance, total);
    carried = advance(carried, total);
    Store(exchange.store).Store(table, entries, left);
    __syncthreads();
  }
}

}  // namespace

void tabulate_chunks(const Partition& partition, const Stream& stream) {
  const int totals = partition.num_chunks - 1;
  const uint32_t count = check_block_count(partition.table_rows() * totals);
  const auto launch_totals = [&]<int kThreads>() {
    stream.launch<total_chunks<kThreads>, kPortionThreads>(
        ceil_div(count, kPortionThreads / kThreads), 0, partition, Divider(totals), count);
  };
  const bool by_warps = count >= kManyChunks && partition.chunk_segments <= kShortChunk;
  by_warps ? launch_totals.template operator()<kWarpSize>()
           : launch_totals.template operator()<kPortionThreads>();
  if (partition.num_chunks > kPortionThreads)
    stream.launch<scan_chunks, kScanThreads>(partition.table_rows(), 0, partition);
}

}  // namespace baracuda::cuda
