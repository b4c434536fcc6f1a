// Sums into tables on CUDA, in a fixed order.
//
// A block adds a chunk into a table, and a second kernel adds up the tables.

#include "cuda/bucket_reader.cuh"
#include "cuda/buckets.cuh"
#include "ops/bins/cuda/launch.h"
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
  Tables<T, kFeatures> tables(plan.warps, uniform(plan.num_segments), parts, plan.rounds.copies);
  JB_NO_UNROLL
  for (int left = plan.length - first; left > 0;) {
    const auto batch = next;
    load_next(left -= stride);
    tables.add(batch);
  }
  tables.write_totals(plan.table_of<T>(blockIdx.x));
}

// Each warp that has a table takes consecutive records of its block's chunk. It maps the next ones
// while some are in flight, and loads them while it adds those.
template <class T, int kFeatures>
__global__ void __launch_bounds__(kThreads, BinsPlan::kBucketBlocks)
    sum_buckets_into_bins(const __grid_constant__ BinsPlan plan) {
  constexpr int kWords = Records::words_for(kFeatures), kSteps = 8;
  using Record = Pack<uint32_t, kWords>;
  alignas(kVectorBytes) __shared__ uint32_t heads[kWarps][kSteps];
  const Buckets& buckets = plan.buckets;
  const auto chunk = BucketChunk::find<kThreads>(buckets);
  const bool is_idle = chunk.bucket + 1 >= buckets.count;
  // A bucket's only table can be its part of the result, unless that ends before the table does.
  const bool is_result =
      chunk.peers == 1 && (chunk.bucket + 1) * plan.table_segments <= plan.num_segments;
  const int peers = is_idle || is_result ? 0 : chunk.peers;
  if (thread_index() == 0) plan.bucket_tables[blockIdx.x] = {chunk.bucket, chunk.earlier, peers};
  if (is_idle) return;
  const int warp = uniform(threadIdx.x / kWarpSize);
  const int each = ceil_div<uint32_t>(chunk.count, plan.warps);
  const int first = least(warp * each, chunk.count);
  ShortBucketReader<kSteps> reader(buckets, chunk, first, uniform(heads[warp]));
  const int64_t own_start = int64_t{chunk.row} * plan.length + lane();
  const Record* const records = pinned(reinterpret_cast<Record*>(plan.records.words) + own_start);
  const uint16_t* const ids = pinned(plan.records.ids + own_start);
  T* const totals =
      is_result ? plan.sums_of<T>(chunk.row, chunk.bucket) : plan.table_of<T>(blockIdx.x);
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
        if (!Records::holds_id(kFeatures)) next[i].id = (ids + shift)[i * kWarpSize];
      }
      if (Records::holds_id(kFeatures)) next[i].id = record[kWords - 1];
      JB_UNROLL
      for (int k = 0; k < kFeatures; ++k) next[i].terms[k] = bit_cast<T>(record[k]);
    }
  };
  map_next();
  load_next();
  Tables<T, kFeatures> tables(plan.warps, plan.table_segments);
  JB_NO_UNROLL
  while (left + count > 0) {
    const bool has_records = count > 0;
    map_next();
    const auto batch = next;
    load_next();
    if (has_records) tables.add(batch);
  }
  tables.write_totals(totals);
}

template <class T>
void launch_rounds(const BinsPlan& plan, const Stream& stream) {
  const Rounds& rounds = plan.rounds;
  visit_features<Rounds::most_features(std::is_floating_point_v<T>, sizeof(T))>(
      plan.features / rounds.parts, [&]<int kFeatures>(std::integral_constant<int, kFeatures>) {
        const int bytes =
            Tables<T, kFeatures>::bytes(plan.num_segments, rounds.parts * rounds.copies);
        stream.launch_sized<sum_into_bins<T, kFeatures>, BinsPlan::kBlockBytes>(
            plan.num_chunks(), plan.warps * kWarpSize, plan.warps * bytes, plan);
      });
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
}

}  // namespace

void run(const BinsPlan& plan, const Stream& stream) {
  plan.visit_term([&]<class T>(T) {
    if constexpr (sizeof(T) == 4) {
      if (plan.kernel == BinsPlan::Kernel::kBuckets) return launch_buckets<T>(plan, stream);
    }
    launch_rounds<T>(plan, stream);
  });
  launch_sum_of_tables(plan, stream);
}

}  // namespace baracuda::cuda
