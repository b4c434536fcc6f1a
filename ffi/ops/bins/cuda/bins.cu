// Sums into tables on CUDA, in a fixed order.
//
// A block adds a chunk into a table, and a second kernel adds up the tables.

#include "cuda/bucket_reader.cuh"
#include "cuda/buckets.cuh"
#include "cuda/reduce.cuh"
#include "ops/bins/cuda/records.h"
#include "ops/bins/cuda/tables.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kWarps = BinsPlan::kMaxWarps, kThreads = kWarps * kWarpSize;

// A thread takes parts of `kFeatures`. Its next round is in flight while it adds one.
template <class T, int kFeatures>
__global__ void __launch_bounds__(kThreads, Rounds::kBlocks)
    sum_into_bins(const __grid_constant__ BinsPlan plan) {
  using Part = Pack<T, kFeatures>;
  constexpr int kSteps = sizeof(Part) == 4 ? 8 : 4;
  const int parts = plan.rounds.parts, step = plan.rounds.step, slice = threadIdx.x / parts;
  uint32_t row = blockIdx.x;
  const int first = plan.chunks_per_row.take_digit(row) * kSteps * step;
  const int stride = plan.chunks_per_row.divisor * kSteps * step;
  const int64_t start = int64_t{row} * plan.length + first;
  const int32_t* ids = plan.ids + (plan.shared_ids ? first : start) + slice;
  const Part* terms = reinterpret_cast<const Part*>(plan.data) + start * parts + threadIdx.x;
  Pack<Addend<T, kFeatures>, kSteps> next;
  const auto load_steps = [&](int left, auto read) {
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      next[i] = {kNoId};
      if (i * step < left) next[i] = {uint32_t(ids[i * step]), read(terms + i * step * parts)};
    }
    ids = pinned(ids + stride);
    terms = pinned(terms + int64_t{stride} * parts);
  };
  const auto load_next = [&](int left) {
    left = slice < step ? left - slice : 0;
    if constexpr (kFeatures == 2 || kFeatures == 4) {
      if (plan.rounds.loads_whole_parts)
        return load_steps(left, [](const Part* from) { return load<Part>(from); });
    }
    load_steps(left, [](const Part* from) { return *from; });
  };
  load_next(plan.length - first);
  Tables<T, kFeatures> tables(uniform(plan.num_segments), parts, plan.rounds.copies);
  JB_NO_UNROLL
  for (int left = plan.length - first; left > 0;) {
    const auto batch = next;
    load_next(left -= stride);
    tables.add(batch);
  }
  tables.write_totals(reinterpret_cast<T*>(plan.tables) + int64_t{blockIdx.x} * plan.bins());
}

// A warp takes consecutive records of its block's chunk. It maps the next ones while some are in
// flight, and loads them while it adds those.
template <class T, int kFeatures>
__global__ void __launch_bounds__(kThreads, BinsPlan::kBucketBlocks)
    sum_buckets_into_bins(const __grid_constant__ BinsPlan plan) {
  constexpr int kWords = Records::words_for(kFeatures), kSteps = 8;
  using Record = Pack<uint32_t, kWords>;
  alignas(kVectorBytes) __shared__ uint32_t heads[kWarps][kSteps];
  const Buckets& buckets = plan.buckets;
  const auto chunk = BucketChunk::find<kThreads>(buckets);
  if (chunk.bucket + 1 >= buckets.count) return;
  const int warp = uniform(threadIdx.x / kWarpSize), each = ceil_div<uint32_t>(chunk.count, kWarps);
  const int first = least(warp * each, chunk.count);
  ShortBucketReader<kSteps> reader(buckets, chunk, first, uniform(heads[warp]));
  const int64_t own_start = int64_t{chunk.row} * plan.length + lane();
  const Record* const records = pinned(reinterpret_cast<Record*>(plan.records.words) + own_start);
  int left = least(chunk.count - first, each), count;
  const auto map_next = [&] { left -= count = reader.map_some(least(left, kSteps * kWarpSize)); };
  Pack<Addend<T, kFeatures>, kSteps> next;
  const auto load_next = [&] {
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) {
      const int shift = reader.shift(i);
      Record record = filled<kWords>(kNoId);
      next[i].id = kNoId;
      if (i * kWarpSize < count - lane()) {
        record = load_last(records + shift + i * kWarpSize);
        if (kFeatures == kWords) next[i].id = (plan.records.ids + own_start + shift)[i * kWarpSize];
      }
      if (kFeatures < kWords) next[i].id = record[kWords - 1];
      JB_UNROLL
      for (int k = 0; k < kFeatures; ++k) next[i].terms[k] = bit_cast<T>(record[k]);
    }
  };
  map_next();
  load_next();
  Tables<T, kFeatures> tables(BinsPlan::bucket_segments(kFeatures));
  JB_NO_UNROLL
  while (left + count > 0) {
    const bool has_records = count > 0;
    map_next();
    const auto batch = next;
    load_next();
    if (has_records) tables.add(batch);
  }
  const int64_t table = int64_t{chunk.row} * plan.chunks_per_row.divisor +
                        plan.first_table(chunk.row, chunk.bucket) + chunk.earlier;
  tables.write_totals(reinterpret_cast<T*>(plan.tables) + table * plan.bins());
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
void launch_sum_of_tables(const BinsPlan& plan, const Stream& stream) {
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

// Calls `visit` with a number of features, from one to `kMax`, as a constant.
template <int kMax, class Visit>
void visit_features(int features, Visit visit) {
  if constexpr (kMax > 1) {
    if (features < kMax) return visit_features<kMax - 1>(features, visit);
  }
  visit(std::integral_constant<int, kMax>{});
}

template <class T>
void launch_rounds(const BinsPlan& plan, const Stream& stream) {
  const Rounds& rounds = plan.rounds;
  visit_features<Rounds::most_features(std::is_floating_point_v<T>, sizeof(T))>(
      plan.features / rounds.parts, [&]<int kFeatures>(std::integral_constant<int, kFeatures>) {
        const int bytes =
            Tables<T, kFeatures>::bytes(plan.num_segments, rounds.parts * rounds.copies);
        stream.launch_sized<sum_into_bins<T, kFeatures>, BinsPlan::kBlockBytes>(
            plan.num_chunks(), rounds.warps * kWarpSize, rounds.warps * bytes, plan);
      });
  launch_sum_of_tables<T, /*kHasBuckets=*/false>(plan, stream);
}

// A block takes all the shared memory that it may. A third beside two would leave the L1 cache too
// small for the loads in flight, and so would static arrays of over 1 KiB.
template <class T>
void launch_buckets(const BinsPlan& plan, const Stream& stream) {
  launch_records(plan, stream);
  visit_features<Records::kMaxFeatures>(
      plan.features, [&]<int kFeatures>(std::integral_constant<int, kFeatures>) {
        stream.launch<sum_buckets_into_bins<T, kFeatures>, kThreads, BinsPlan::kBlockBytes>(
            plan.num_chunks(), BinsPlan::kBlockBytes, plan);
      });
  launch_sum_of_tables<T, /*kHasBuckets=*/true>(plan, stream);
}

}  // namespace

void run(const BinsPlan& plan, const Stream& stream) {
  plan.visit_term([&]<class T>(T) {
    if constexpr (sizeof(T) == 4) {
      if (plan.kernel == BinsPlan::Kernel::kBuckets) return launch_buckets<T>(plan, stream);
    }
    launch_rounds<T>(plan, stream);
  });
}

}  // namespace baracuda::cuda
