// Sums into few segments on CUDA, without atomics.
//
// A block takes a chunk, and each of its warps has a table in shared memory. A warp takes 32 slices
// at a time. The lanes that have the same id first add their terms in a tree, and the lowest of
// them then adds that to the bin.

#include "cuda/peers.cuh"
#include "cuda/reduce.cuh"
#include "cuda/staging.cuh"
#include "cuda/stream.h"
#include "ops/bins/bins.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarpSize, kBatch = 8;

// Leaves the sum of the `peers`' terms with the lowest. In each round, every other one of those
// that are left takes the next one's.
template <class T>
JB_DEVICE T sum_of_peers(T term, uint32_t peers, uint32_t lower_lanes) {
  uint32_t higher = peers & ~(2 * lower_lanes + 1);
  for (int rank = __popc(peers & lower_lanes); __any_sync(kAllLanes, higher); rank /= 2) {
    const T next = __shfl_sync(kAllLanes, term, __ffs(higher) - 1);
    if (higher) term += next;
    higher &= __ballot_sync(kAllLanes, rank % 2 == 0);
  }
  return term;
}

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    sum_into_bins(const __grid_constant__ BinsPlan plan) {
  const auto [data, ids, length, table] = plan.chunk<T>(blockIdx.x);
  const int bins = plan.bins(), lane = thread_index() % kWarpSize;
  T* const tables = reinterpret_cast<T*>(dynamic_shared());
  T* const own = tables + thread_index() / kWarpSize * bins;
  for (int i = lane; i < bins; i += kWarpSize) own[i] = 0;
  __syncwarp();

  const uint32_t lower_lanes = (1u << lane) - 1, num_segments = plan.num_segments;
  const PeerFinder finder(32 - __clz(num_segments - 1));
  JB_NO_UNROLL
  for (int first = thread_index(); first - lane < length; first += kBatch * kThreads) {
    if (const int next = first + kBatch * kThreads; thread_index() == 0 && next < length) {
      const int count = least(length - next, kBatch * kThreads);
      prefetch_span(ids + next, count * sizeof(int32_t));
      prefetch_span(data + next * plan.features, count * plan.features * sizeof(T));
    }
    uint32_t own_ids[kBatch], peers[kBatch];
    T terms[kBatch];
    const auto load_terms = [&](int feature) {
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        terms[k] = data[least(first + k * kThreads, length - 1) * plan.features + feature];
      }
    };
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k)
      own_ids[k] = first + k * kThreads < length ? ids[first + k * kThreads] : ~0u;
    load_terms(0);
    // A lane whose id is out of range is no one's peer, and not its own.
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const bool counts = own_ids[k] < num_segments;
      peers[k] = finder.peers_of(own_ids[k]) & __ballot_sync(kAllLanes, counts) & -uint32_t{counts};
    }
    JB_NO_UNROLL
    for (int feature = 0; feature < plan.features; ++feature) {
      if (feature > 0) load_terms(feature);
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        const T sum = sum_of_peers(terms[k], peers[k], lower_lanes);
        if (peers[k] && !(peers[k] & lower_lanes)) own[own_ids[k] * plan.features + feature] += sum;
        __syncwarp();
      }
    }
  }
  __syncthreads();
  for (int i = thread_index(); i < bins; i += kThreads) {
    table[i] = reduce_column<SumOf<T>, kWarps>(tables + i, bins, kWarps);
  }
}

constexpr int kTableThreads = 1024;

// Each lane takes a bin, and each level a part of the row's tables.
template <class T>
__global__ void __launch_bounds__(kTableThreads)
    sum_tables(const __grid_constant__ BinsPlan plan, Lanes<kTableThreads> lanes,
               Divider blocks_per_row) {
  uint32_t row = blockIdx.x;
  const int bins = plan.bins(), chunks = plan.chunks_per_row.divisor;
  const int bin = (blocks_per_row.take_digit(row) << lanes.shift) + lanes.lane();
  const T* tables = reinterpret_cast<const T*>(plan.tables) + int64_t{row} * chunks * bins;
  States<SumOf<T>, 1> sum = {bin < bins ? lanes.reduce_level<SumOf<T>>(tables + bin, bins, chunks)
                                        : 0};
  lanes.combine_levels<SumOf<T>>(sum);
  if (bin < bins && lanes.level() == 0)
    reinterpret_cast<T*>(plan.result)[int64_t{row} * bins + bin] = sum[0];
}

}  // namespace

void run(const BinsPlan& plan, const Stream& stream) {
  // Eight lanes read whole sectors.
  const auto lanes = Lanes<kTableThreads>::at_least(least<int64_t>(
      plan.bins(), most<int64_t>(8, 8 * kTableThreads / plan.chunks_per_row.divisor)));
  const int64_t blocks_per_row = ceil_div(plan.bins(), lanes.count());
  plan.visit_term([&]<class T>(T) {
    stream.launch<sum_into_bins<T>, kThreads>(plan.num_chunks(), kWarps * plan.bins() * sizeof(T),
                                              plan);
    stream.launch<sum_tables<T>, kTableThreads>(plan.rows * blocks_per_row, 0, plan, lanes,
                                                Divider(blocks_per_row));
  });
}

}  // namespace baracuda::cuda
