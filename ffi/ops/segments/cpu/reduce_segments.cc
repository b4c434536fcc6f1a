// The reduction of each segment on the CPU. A task takes whole segments, so it stores no partial
// states, and the order in which terms combine does not depend on the threads. `R` is a reducer.

#include "ops/segments/reduce_segments.h"

#include "cpu/reduce.h"
#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

// A segment of single elements is taken this many at a time.
constexpr int kStep = 16;
// From this length on, the more numerous lanes of `combine_slices_into` repay what joining them
// costs.
constexpr int kLongSegment = 2048;

// The last step masks the elements beyond the segment, so that a short segment's length is never a
// branch. It may read up to `kStep` of them. The vectors are explicit because compilers do not find
// them.
template <class R, class State = typename R::State>
JB_INLINE State reduce_short(const typename R::Term* terms, int count) {
  using Position = std::make_signed_t<Bits<sizeof(State)>>;
  typedef State States __attribute__((vector_size(4 * sizeof(State))));
  typedef Position Positions __attribute__((vector_size(4 * sizeof(State))));
  const auto join = [](const auto& four) {
    return R::combine(R::combine(four[0], four[2]), R::combine(four[1], four[3]));
  };

  const States identity = {R::identity(), R::identity(), R::identity(), R::identity()};
  States states = identity;
  do {
    States fours[kStep / 4];
    to_accumulators(terms, reinterpret_cast<State*>(fours), kStep);
    const Positions left = Position{count} - Positions{0, 1, 2, 3};
    for (Position i = 0; i < kStep / 4; ++i) fours[i] = left > 4 * i ? fours[i] : identity;
    states = R::combine(states, join(fours));
    terms += kStep;
  } while ((count -= kStep) > 0);
  return join(states);
}

// For the segments that `reduce_short` cannot take as they lie: the long ones, and the array's
// last.
template <class R, class T>
[[gnu::noinline]] typename R::State reduce_other(const T* terms, int count) {
  if (count >= kLongSegment) {
    typename R::State state = R::identity();
    combine_slices_into<R>(&state, terms, 1, count);
    return state;
  }
  T padded[kLongSegment + kStep];
  std::fill_n(std::copy_n(terms, count, padded), kStep, T{});
  return reduce_short<R>(padded, count);
}

int64_t bytes_moved(const ReduceSegmentsPlan& plan) {
  const int64_t slices = plan.partition.rows * plan.partition.segments;
  return plan.source_bytes + slices * plan.features * width_of(plan.dtype);
}

template <class R, class T = typename R::Term>
void reduce_elements(const ReduceSegmentsPlan& plan, const Threads& threads) {
  for_each_portion(plan, bytes_moved(plan), threads, [&plan](const Portion& portion, uint32_t) {
    const Partition& partition = plan.partition;
    const T* source = reinterpret_cast<const T*>(plan.source);
    T* result = reinterpret_cast<T*>(plan.result) + portion.row * partition.segments +
                portion.first_segment;
    const int64_t last_end = partition.rows * partition.size - kStep;
    SegmentReader(partition, portion).for_all([&](int64_t begin, int count) {
      if (count < kLongSegment && begin + count <= last_end) [[likely]] {
        *result++ = R::finish(reduce_short<R>(source + begin, count));
      } else {
        *result++ = R::finish(reduce_other<R>(source + begin, count));
      }
    });
  });
}

template <class R, class T = typename R::Term>
void reduce_slices(const ReduceSegmentsPlan& plan, const Threads& threads) {
  for_each_portion(
      plan, bytes_moved(plan), threads, [&plan](const Portion& portion, uint32_t part) {
        const Partition& partition = plan.partition;
        const int64_t stride = plan.features, skipped = int64_t{part} * plan.lanes;
        const int features = static_cast<int>(least<int64_t>(plan.lanes, stride - skipped));
        alignas(64) typename R::State states[kCpuPartFeatures];
        const T* source = reinterpret_cast<const T*>(plan.source) + skipped;
        T* result = reinterpret_cast<T*>(plan.result) + skipped +
                    (portion.row * partition.segments + portion.first_segment) * stride;
        SegmentReader(partition, portion).for_all([&](int64_t begin, int count) {
          std::fill_n(states, features, R::identity());
          if (features == stride) {
            combine_slices_into<R>(states, source + begin * stride, features, count);
          } else {
            for (int64_t slot = begin; slot < begin + count; ++slot) {
              combine_into<R>(states, source + slot * stride, features);
            }
          }
          finish_into<R>(result, states, features);
          result += stride;
        });
      });
}

}  // namespace

void run(const ReduceSegmentsPlan& plan, const Threads& threads) {
  visit_sum(plan.dtype, [&]<class R>(R) {
    switch (plan.kernel) {
      case ReduceSegmentsPlan::Kernel::kElements:
        return reduce_elements<R>(plan, threads);
      case ReduceSegmentsPlan::Kernel::kSlices:
        return reduce_slices<R>(plan, threads);
      default:
        no_such_kernel();
    }
  });
}

}  // namespace baracuda::cpu
