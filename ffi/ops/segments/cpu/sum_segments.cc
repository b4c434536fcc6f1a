// repeat_interleave's gradient on the CPU. A task adds whole runs, so no partial sums are stored.

#include "cpu/kernels.h"
#include "cpu/sums.h"
#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

// A run of single elements is added this many at a time.
constexpr int kStep = 16;
// From this length on, the more numerous lanes of `add_slices_into` repay what adding them up
// costs.
constexpr int kLongRun = 2048;

// The last step masks the elements beyond the run, so that a short run's length is never a branch.
// It may read up to `kStep` of them. The vectors are explicit because compilers do not find them.
template <class T>
JB_INLINE Accumulator<T> sum_run(const T* terms, int count) {
  using Sum = Accumulator<T>;
  using Position = std::make_signed_t<Bits<sizeof(Sum)>>;
  typedef Sum Sums __attribute__((vector_size(4 * sizeof(Sum))));
  typedef Position Positions __attribute__((vector_size(4 * sizeof(Sum))));

  Sums sums = {};
  do {
    Sums fours[kStep / 4];
    to_accumulators(terms, reinterpret_cast<Sum*>(fours), kStep);
    const Positions left = Position{count} - Positions{0, 1, 2, 3};
    for (Position i = 0; i < kStep / 4; ++i) fours[i] = Sums(Positions(fours[i]) & (left > 4 * i));
    sums += (fours[0] + fours[2]) + (fours[1] + fours[3]);
    terms += kStep;
  } while ((count -= kStep) > 0);
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// For the runs that `sum_run` cannot take as they lie: the long ones, and the array's last.
template <class T>
[[gnu::noinline]] Accumulator<T> sum_other_run(const T* terms, int count) {
  Accumulator<T> sum = 0;
  if (count >= kLongRun) {
    add_slices_into(&sum, terms, 1, count);
    return sum;
  }
  T padded[kLongRun + kStep];
  std::fill_n(std::copy_n(terms, count, padded), kStep, T{});
  return sum_run(padded, count);
}

template <class T>
void sum_elements(const SumSegmentsPlan& plan, const Share& share, uint32_t /*part*/) {
  const Partition& partition = plan.partition;
  Runs runs(partition, share);
  for (int64_t row = share.row; row < share.row + share.rows; ++row) {
    const T* source = reinterpret_cast<const T*>(plan.source) + row * partition.size;
    T* result = reinterpret_cast<T*>(plan.result) + row * partition.runs;
    const int last_end = least((partition.rows - row) * partition.size - kStep, kMaxInt32);
    runs.for_each(row, [&](int run, int begin, int end) {
      if (end - begin < kLongRun && end <= last_end) [[likely]] {
        result[run] = from_accumulator<T>(sum_run(source + begin, end - begin));
      } else {
        result[run] = from_accumulator<T>(sum_other_run(source + begin, end - begin));
      }
      return true;
    });
  }
}

template <class T>
void sum_slices(const SumSegmentsPlan& plan, const Share& share, uint32_t part) {
  const Partition& partition = plan.partition;
  const int64_t stride = plan.features, skipped = int64_t{part} * plan.lanes;
  const int features = static_cast<int>(least<int64_t>(plan.lanes, stride - skipped));
  alignas(64) Accumulator<T> sums[kCpuPartFeatures];
  Runs runs(partition, share);
  for (int64_t row = share.row; row < share.row + share.rows; ++row) {
    const T* source = reinterpret_cast<const T*>(plan.source) + row * partition.size * stride;
    T* result = reinterpret_cast<T*>(plan.result) + row * partition.runs * stride + skipped;
    runs.for_each(row, [&](int run, int begin, int end) {
      std::fill_n(sums, features, 0);
      if (features == stride) {
        add_slices_into(sums, source + begin * stride, features, end - begin);
      } else {
        for (int slot = begin; slot < end; ++slot) {
          add_into(sums, source + slot * stride + skipped, features);
        }
      }
      round_into(result + run * stride, sums, features);
      return true;
    });
  }
}

}  // namespace

void run(const SumSegmentsPlan& plan, const Threads& threads) {
  if (plan.num_blocks == 0) return;
  const Partition& partition = plan.partition;
  find_chunk_starts(partition, threads);
  visit_summand(plan.dtype, [&]<class T>(T) {
    const int64_t bytes =
        plan.source_bytes + partition.rows * partition.runs * plan.features * sizeof(T);
    const auto sum = plan.features == 1 ? sum_elements<T> : sum_slices<T>;
    threads.for_each(plan.num_blocks, bytes / plan.num_blocks, [&](int64_t block) {
      auto number = static_cast<uint32_t>(block);
      const uint32_t part = plan.num_parts.take_digit(number);
      sum(plan, find_share(partition, number), part);
    });
  });
}

}  // namespace baracuda::cpu
