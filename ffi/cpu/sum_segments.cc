// repeat_interleave's gradient on the CPU. A task adds whole runs, so no partial sums are stored.

#include "cpu/kernels.h"
#include "cpu/shares.h"
#include "cpu/sums.h"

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

template <class T>
void sum_row(const SumSegmentsPlan& plan, const Share& share, int64_t row, uint32_t part) {
  using Sum = Accumulator<T>;
  const Partition& partition = plan.partition;
  const int64_t stride = plan.features, skipped = int64_t{part} * plan.lanes;
  const T* source = reinterpret_cast<const T*>(plan.source) + row * partition.size * stride;
  T* result = reinterpret_cast<T*>(plan.result) + row * partition.runs * stride + skipped;

  if (stride == 1) {
    const int last_end = partition.size - kStep;
    return for_each_run(partition, share, row, [&](int run, int begin, int end) {
      Sum sum = 0;
      if (end - begin < kLongRun && end <= last_end) {
        sum = sum_run(source + begin, end - begin);
      } else {
        add_slices_into(&sum, source + begin, 1, end - begin);
      }
      result[run] = from_accumulator<T>(sum);
      return true;
    });
  }

  const int features = static_cast<int>(least<int64_t>(plan.lanes, stride - skipped));
  alignas(64) Sum sums[kCpuPartFeatures];
  for_each_run(partition, share, row, [&](int run, int begin, int end) {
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

}  // namespace

void run(const SumSegmentsPlan& plan, const Threads& threads) {
  if (plan.num_blocks == 0) return;
  const Partition& partition = plan.partition;
  find_chunk_starts(partition, threads);
  visit_summand(plan.dtype, [&]<class T>(T) {
    const int64_t bytes =
        plan.source_bytes + partition.rows * partition.runs * plan.features * sizeof(T);
    threads.for_each(plan.num_blocks, bytes / plan.num_blocks, [&](int64_t block) {
      auto number = static_cast<uint32_t>(block);
      const uint32_t part = plan.num_parts.take_digit(number);
      const Share share = find_share(partition, number);
      for (int i = 0; i < share.rows; ++i) sum_row<T>(plan, share, share.row + i, part);
    });
  });
}

}  // namespace baracuda::cpu
