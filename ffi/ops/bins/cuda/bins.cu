// Sums into tables on CUDA, in a fixed order.
//
// A block adds a chunk into a table, and a second kernel adds up the tables.

#include "cuda/bucket_reader.cuh"
#include "cuda/buckets.cuh"
#include "cuda/reduce.cuh"
#include "cuda/staging.cuh"
#include "ops/bins/cuda/records.h"
#include "ops/bins/cuda/repeats.cuh"
#include "ops/bins/cuda/tables.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarpSize;

// A thread loads `kFeatures` of a slice together, while the L1 cache has their sector.
template <class T, int kFeatures>
__global__ void __launch_bounds__(kThreads, 4)
    sum_into_bins(const __grid_constant__ BinsPlan plan) {
  constexpr int kBatch = kFeatures == 1 ? 8 : 16 / sizeof(T), kRound = kBatch * kThreads;
  const BinsPlan::Chunk<T, T> chunk = plan.chunk<T>(blockIdx.x);
  const int length = chunk.length, features = kFeatures == 1 ? 1 : plan.features;
  const auto prefetch = [&](int first) {
    if (thread_index() > 0 || first >= length) return;
    const int count = least(length - first, kRound);
    prefetch_span(chunk.ids + first, count * sizeof(int32_t));
    prefetch_span(chunk.data + first * features, count * features * sizeof(T));
  };
  prefetch(0);
  Tables<T, kThreads> tables(plan);
  RepeatFinder<kWarps, kBatch> finder(plan.table_segments);
  JB_NO_UNROLL
  for (int done = 0; done < length; done += kRound) {
    prefetch(done + kRound);
    const int first = done + thread_index(), left = length - first;
    const int32_t* const own_ids = pinned(chunk.ids + first);
    uint32_t ids[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) ids[k] = k * kThreads < left ? own_ids[k * kThreads] : ~0u;
    Addend<T, kFeatures> batch[kBatch];
    const auto load_terms = [&](int feature) {
      const T* const slices = pinned(chunk.data + (first * features + feature));
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        batch[k].id = ids[k];
        JB_UNROLL
        for (int i = 0; i < kFeatures; ++i) {
          const bool exists = k * kThreads < left && feature + i < features;
          batch[k].terms[i] = exists ? slices[k * kThreads * features + i] : 0;
        }
      }
    };
    const auto add_all_features = [&](auto add) {
      JB_NO_UNROLL
      for (int feature = 0; feature < features; feature += kFeatures) {
        if (feature > 0) load_terms(feature);
        JB_UNROLL
        for (int k = 0; k < kBatch; ++k) add(k, feature, features - feature);
      }
    };
    load_terms(0);
    if (uint32_t repeats[kBatch]; tables.kNeedsOrder && finder.find(ids, repeats)) {
      add_all_features([&](int k, int feature, int count) {
        tables.add_with_repeats(batch[k], repeats[k], feature, count);
      });
      continue;
    }
    uint32_t peers[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) peers[k] = tables.peers_of(ids[k]);
    add_all_features(
        [&](int k, int feature, int count) { tables.add(batch[k], peers[k], feature, count); });
  }
  tables.write_total(chunk.table);
}

// A warp takes consecutive records of its block's chunk. Marks would cost more than votes here,
// since the tables keep the shared memory busy.
template <class T, int kFeatures>
__global__ void __launch_bounds__(kThreads, 3)
    sum_buckets_into_bins(const __grid_constant__ BinsPlan plan) {
  constexpr int kWords = Records::words_for(kFeatures), kSteps = 8, kRound = kSteps * kWarpSize;
  using Record = Pack<uint32_t, kWords>;
  alignas(kVectorBytes) __shared__ uint32_t heads[kWarps][kSteps], lists[kWarps][kRound];
  const Buckets& buckets = plan.buckets;
  const auto chunk = BucketChunk::find<kThreads>(buckets);
  if (chunk.bucket + 1 >= buckets.count) return;
  const int warp = uniform(threadIdx.x / kWarpSize), each = ceil_div<uint32_t>(chunk.count, kWarps);
  const int first = least(warp * each, chunk.count);
  BucketReader<kSteps> reader(buckets, chunk, first, uniform(heads[warp]), uniform(lists[warp]));
  const int64_t own_start = int64_t{chunk.row} * plan.length + lane();
  const Record* const records = pinned(reinterpret_cast<Record*>(plan.records.words) + own_start);
  Tables<T, kThreads> tables(plan);
  JB_NO_UNROLL
  for (int left = least(chunk.count - first, each); left > 0;) {
    const int count = reader.map_some(least(left, kRound));
    Addend<T, kFeatures> batch[kSteps];
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      const int* const shift = reader.shift(i);
      Record record = filled<kWords>(~0u);
      batch[i].id = ~0u;
      if (i * kWarpSize < count - lane()) {
        record = load_last(records + *shift + i * kWarpSize);
        if (kFeatures == kWords)
          batch[i].id = (plan.records.ids + own_start + *shift)[i * kWarpSize];
      }
      if (kFeatures < kWords) batch[i].id = record[kWords - 1];
      JB_UNROLL
      for (int k = 0; k < kFeatures; ++k) batch[i].terms[k] = bit_cast<T>(record[k]);
    }
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      if (i * kWarpSize >= count) break;
      tables.add(batch[i], tables.peers_of(batch[i].id));
    }
    left -= count;
  }
  const int64_t table = int64_t{chunk.row} * plan.chunks_per_row.divisor +
                        plan.first_table(chunk.row, chunk.bucket) + chunk.earlier;
  tables.write_total(reinterpret_cast<T*>(plan.tables) + table * plan.bins());
}

// Adds some neighbouring bins at once.
template <class T, int kBins>
struct SumOfBins {
  struct alignas(kBins * sizeof(T)) State : Pack<T, kBins> {};

  JB_DEVICE static State identity() { return {}; }
  JB_DEVICE static State combine(State a, const State& b) {
    JB_UNROLL
    for (int i = 0; i < kBins; ++i) a[i] += b[i];
    return a;
  }
};

// Each lane takes `kBins` bins, and each level a part of the tables that have them.
template <class T, int kBins>
__global__ void __launch_bounds__(kThreads)
    sum_tables(const __grid_constant__ BinsPlan plan, Lanes<kThreads> lanes,
               Divider blocks_per_row) {
  using Sum = SumOfBins<T, kBins>;
  uint32_t row = blockIdx.x;
  const int bins = plan.bins(), row_bins = plan.num_segments * plan.features, pitch = bins / kBins;
  const int bin = ((blocks_per_row.take_digit(row) << lanes.shift) + lanes.lane()) * kBins;
  States<Sum, 1> sum = {};
  if (bin < row_bins) {
    const auto* tables = reinterpret_cast<const typename Sum::State*>(plan.tables) +
                         int64_t{row} * plan.chunks_per_row.divisor * pitch + bin % bins / kBins;
    if constexpr (kBins == 1) {
      sum[0] = lanes.reduce_level<Sum>(tables, pitch, plan.chunks_per_row.divisor);
    } else {
      const int first = plan.first_table(row, bin / bins);
      const int count = plan.buckets.chunks_for(plan.buckets.size(row, bin / bins));
      sum[0] = lanes.reduce_level<Sum>(tables + int64_t{first} * pitch, pitch, count);
    }
  }
  lanes.combine_levels<Sum>(sum);
  JB_UNROLL
  for (int i = 0; i < kBins; ++i) {
    if (bin + i < row_bins && lanes.level() == 0)
      reinterpret_cast<T*>(plan.result)[int64_t{row} * row_bins + bin + i] = sum[0][i];
  }
}

template <class T, bool kHasBuckets>
void launch(const BinsPlan& plan, const Stream& stream) {
  const int shared_bytes = kWarps * table_pitch<T>(plan) * sizeof(T);
  const auto add = [&]<int kFeatures>(std::integral_constant<int, kFeatures>) {
    if constexpr (kHasBuckets) {
      stream.launch<sum_buckets_into_bins<T, kFeatures>, kThreads>(plan.num_chunks(), shared_bytes,
                                                                   plan);
    } else {
      stream.launch<sum_into_bins<T, kFeatures == 1 ? 1 : 4>, kThreads>(plan.num_chunks(),
                                                                        shared_bytes, plan);
    }
  };
  if (plan.features == 1) add(std::integral_constant<int, 1>{});
  if (plan.features == 2) add(std::integral_constant<int, 2>{});
  if (plan.features == 3) add(std::integral_constant<int, 3>{});
  if (plan.features > 3) add(std::integral_constant<int, 4>{});
  // Eight lanes read whole sectors.
  constexpr int kBins = kHasBuckets ? kVectorBytes / sizeof(T) : 1;
  const int64_t columns = ceil_div<int64_t>(int64_t{plan.num_segments} * plan.features, kBins);
  const int64_t tables = plan.chunks_per_row.divisor / (kHasBuckets ? plan.buckets.count : 1);
  const auto lanes = Lanes<kThreads>::at_least(
      least(columns, std::clamp<int64_t>((kHasBuckets ? 2 : 8) * kThreads / tables, 8, kThreads)));
  const int64_t blocks_per_row = ceil_div<int64_t>(columns, lanes.count());
  stream.launch<sum_tables<T, kBins>, kThreads>(plan.rows * blocks_per_row, 0, plan, lanes,
                                                Divider(blocks_per_row));
}

}  // namespace

void run(const BinsPlan& plan, const Stream& stream) {
  const bool has_buckets = plan.kernel == BinsPlan::Kernel::kBuckets;
  if (has_buckets) launch_records(plan, stream);
  plan.visit_term([&]<class T>(T) {
    if constexpr (sizeof(T) == 4) {
      if (has_buckets) return launch<T, true>(plan, stream);
    }
    launch<T, false>(plan, stream);
  });
}

}  // namespace baracuda::cuda
