// Adds up the chunks' tables into the result, in a fixed order.

#include "cuda/reduce.cuh"
#include "ops/bins/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256;
// So many lanes read whole sectors.
constexpr int kMinLanes = 8;

// Each lane takes a bin, and each level a part of the row's tables.
template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_tables(const __grid_constant__ BinsPlan plan, Lanes<kThreads> lanes,
               Divider blocks_per_row) {
  uint32_t row = blockIdx.x;
  const int bins = plan.bins(), tables = plan.chunks_per_row.divisor;
  const int bin = (blocks_per_row.take_digit(row) << lanes.shift) + lanes.lane();
  States<SumOf<T>, 1> sum = {};
  if (bin < bins)
    sum[0] = lanes.reduce_level<SumOf<T>>(plan.table_of<T>(row * tables) + bin, bins, tables);
  lanes.combine_levels<SumOf<T>>(sum);
  if (bin < bins && lanes.level() == 0) plan.sums_of<T>(row)[bin] = sum[0];
}

// Adds a vector of neighbouring bins at once.
template <class T>
struct SumOfBins {
  static constexpr int kBins = kVectorBytes / sizeof(T);
  struct alignas(kVectorBytes) State : VectorOf<T> {};

  JB_DEVICE static State identity() { return {}; }
  JB_DEVICE static State combine(State a, const State& b) {
    JB_UNROLL
    for (int i = 0; i < kBins; ++i) a[i] += b[i];
    return a;
  }
};

// A bucket has a block for each of its tables, and these share out its bins. So each block reads as
// much, however the ids are spread.
template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_bucket_tables(const __grid_constant__ BinsPlan plan) {
  using Sum = SumOfBins<T>;
  const BucketTable own = plan.bucket_tables[blockIdx.x];
  if (own.peers == 0) return;
  const auto* const tables =
      reinterpret_cast<const typename Sum::State*>(plan.table_of<T>(blockIdx.x - own.earlier));
  T* const sums = plan.sums_of<T>(plan.chunks_per_row.divide(blockIdx.x), own.bucket);
  const int bins_left = plan.num_segments * plan.features - own.bucket * plan.bins();
  const int vectors = plan.bins() / Sum::kBins,
            each = round_up(ceil_div(vectors, own.peers), kMinLanes);
  const int end = least((own.earlier + 1) * each, vectors);
  // Only a block of one level needs a second turn, and it meets no barrier.
  const auto lanes = Lanes<kThreads>::at_least(each);
  JB_NO_UNROLL
  for (int first = own.earlier * each; first < end; first += kThreads) {
    const int vector = first + lanes.lane();
    States<Sum, 1> sum = {};
    if (vector < end) sum[0] = lanes.reduce_level<Sum>(tables + vector, vectors, own.peers);
    lanes.combine_levels<Sum>(sum);
    JB_UNROLL
    for (int i = 0; i < Sum::kBins; ++i) {
      const int bin = vector * Sum::kBins + i;
      if (vector < end && bin < bins_left && lanes.level() == 0) sums[bin] = sum[0][i];
    }
  }
}

}  // namespace

void launch_sum_of_tables(const BinsPlan& plan, const Stream& stream) {
  plan.visit_term([&]<class T>(T) {
    if constexpr (sizeof(T) == 4) {
      if (plan.kernel == BinsPlan::Kernel::kBuckets)
        return stream.launch<sum_bucket_tables<T>, kThreads>(plan.num_chunks(), 0, plan);
    }
    // A thread has about so many tables.
    constexpr int kEach = 8;
    const int wanted =
        std::clamp<int>(kEach * kThreads / plan.chunks_per_row.divisor, kMinLanes, kThreads);
    const auto lanes = Lanes<kThreads>::at_least(least(plan.bins(), wanted));
    const int blocks_per_row = ceil_div(plan.bins(), lanes.count());
    stream.launch<sum_tables<T>, kThreads>(plan.rows * blocks_per_row, 0, plan, lanes,
                                           Divider(blocks_per_row));
  });
}

}  // namespace baracuda::cuda
