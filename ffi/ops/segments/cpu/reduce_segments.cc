// The reduction of each segment on the CPU. A task takes whole segments, so it stores no partial
// states, and the order in which terms combine does not depend on the threads. `R` is a reducer.

#include "ops/segments/reduce_segments.h"

#include "ops/segments/cpu/fold.h"
#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

// `begin` counts from the start of the row's order.
template <class R>
void fold_ordered(const ReduceSegmentsPlan& plan, const R& reducer, const Slices<R, false>& slices,
                  typename Slices<R, false>::States& states, int64_t row, int begin, int count) {
  // No prefetcher can follow an order.
  constexpr int kAhead = 8;
  const auto leaf = [&](typename R::State* into, int first, int slots) {
    for (int i = first; i < first + slots; ++i) {
      if (begin + i < plan.partition.size - kAhead) {
        const int ahead = most(plan.place_of(row, begin + i + kAhead), 0);
        __builtin_prefetch(slices.at(row * plan.axis_length + ahead));
      }
      if (const int place = plan.place_of(row, begin + i); place >= 0) {
        slices.combine(reducer, into, row * plan.axis_length + place, slices.features(), i);
      }
    }
  };
  fold_tree<R>(states, slices.features(), 0, count, leaf);
}

// It has its own copy of the plan, which no store can change.
template <class R, bool kOne>
void reduce_portion(const ReduceSegmentsPlan& shared_plan, const R reducer, const Portion& portion,
                    uint32_t part) {
  using Result = typename R::Result;
  const ReduceSegmentsPlan plan = shared_plan;
  const Partition& partition = plan.partition;
  const Slices<R, kOne> slices(plan, part);
  const int64_t first_segment = portion.row * partition.segments + portion.first_segment;
  Result* result =
      reinterpret_cast<Result*>(plan.result) + first_segment * slices.stride() + slices.skipped();
  alignas(64) typename Slices<R, kOne>::States states;
  uint32_t slice = 0;
  SegmentReader(shared_plan.partition, portion).for_all([&](int64_t begin, int count) {
    const int64_t row = portion.row + partition.by_segments.divide(slice);
    const int first_slot = static_cast<int>(begin - row * partition.size);
    const int terms = least(plan.terms_of(first_segment + slice++, count), count);
    if constexpr (kOne) {
      // Empty segments come at random, so both answers are found and no branch is taken.
      fold(reducer, slices, states, begin, count);
      const Result both[] = {plan.fill_of<Result>(row, 0),
                             plan.finish(reducer, states[0], terms, row, -first_slot)};
      *result = both[terms > 0];
    } else if (terms > 0) {
      plan.order.is_given() ? fold_ordered(shared_plan, reducer, slices, states, row, first_slot, count)
                            : fold(reducer, slices, states, begin, count);
      for (int i = 0; i < slices.features(); ++i) {
        result[i] = plan.finish(reducer, states[i], terms, row, -first_slot);
      }
    } else {
      const Result fills[] = {plan.fill_of<Result>(row, 0), plan.fill_of<Result>(row, 1)};
      for (int i = 0; i < slices.features(); ++i) result[i] = i % 2 ? fills[1] : fills[0];
    }
    result += slices.stride();
  });
}

int64_t bytes_moved(const ReduceSegmentsPlan& plan) {
  const Partition& partition = plan.partition;
  return partition.rows * (int64_t{partition.size} + partition.segments) * plan.features * plan.width;
}

template <class R>
void reduce_elements(const ReduceSegmentsPlan& plan, const R& reducer, const Threads& threads) {
  for_each_portion(plan, bytes_moved(plan), threads, [&](const Portion& portion, uint32_t) {
    reduce_portion<R, true>(plan, reducer, portion, 0);
  });
}

template <class R>
void reduce_slices(const ReduceSegmentsPlan& plan, const R& reducer, const Threads& threads) {
  for_each_portion(plan, bytes_moved(plan), threads, [&](const Portion& portion, uint32_t part) {
    reduce_portion<R, false>(plan, reducer, portion, part);
  });
}

}  // namespace

void run(const ReduceSegmentsPlan& plan, const Threads& threads) {
  visit_reduction(plan.op, plan.dtype, [&](const auto& reducer) {
    switch (plan.kernel) {
      case ReduceSegmentsPlan::Kernel::kElements:
        return reduce_elements(plan, reducer, threads);
      case ReduceSegmentsPlan::Kernel::kSlices:
        return reduce_slices(plan, reducer, threads);
      default:
        no_such_kernel();
    }
  });
}

}  // namespace baracuda::cpu
