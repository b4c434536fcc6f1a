// The reduction of each segment on the CPU. A task takes whole segments, so it stores no partial
// states, and the order in which terms combine does not depend on the threads. `R` is a reducer.

#include "ops/segments/reduce_segments.h"

#include "cpu/prefetch.h"
#include "ops/segments/cpu/fold.h"
#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

// No prefetcher can follow an order, so whole slices are fetched this far ahead: by bytes if they
// are wide, and otherwise by their number.
constexpr int kBytesAhead = 8192, kMaxSlicesAhead = 64;

template <class R>
void fold_ordered(const ReduceSegmentsPlan& plan, const R& reducer, const Slices<R, false>& slices,
                  typename R::State* states, int64_t row, int64_t first_slot, int count) {
  const int begin = static_cast<int>(first_slot - row * plan.partition.size);
  const int bytes = slices.features() * sizeof(typename R::Term);
  const int ahead = least(ceil_div(kBytesAhead, bytes), kMaxSlicesAhead);
  const auto leaf = [&](typename R::State* into, int first, int slots) {
    for (int i = first; i < first + slots; ++i) {
      if (begin + i < plan.partition.size - ahead) {
        const int later = plan.place_of(row, begin + i + ahead);
        if (later >= 0) prefetch_bytes(slices.at(row * plan.axis_length + later), bytes);
      }
      if (const int place = plan.place_of(row, begin + i); place >= 0) {
        slices.combine(reducer, into, row * plan.axis_length + place, slices.features(), i);
      }
    }
  };
  fold_tree<R, kCpuPartFeatures>(states, slices.features(), 0, count, leaf);
}

// Writes the results of a portion's segments, one after another.
template <class R, bool kOne>
class Results {
  using State = typename R::State;
  using Result = typename R::Result;

 public:
  Results(const ReduceSegmentsPlan& plan, const R& reducer, const Portion& portion,
          const Slices<R, kOne>& slices)
      : plan_(plan),
        reducer_(reducer),
        slices_(slices),
        first_row_(portion.row),
        first_segment_(portion.row * plan.partition.segments + portion.first_segment),
        first_(reinterpret_cast<Result*>(plan.result) + first_segment_ * slices.stride() +
               slices.skipped()) {}

  // Of the next segment.
  int64_t row() const { return first_row_ + plan_.partition.by_segments.divide(done_); }

  // For a segment whose first slot is `begin`.
  JB_INLINE void write(const State* __restrict states, int64_t begin, int count) {
    const int64_t row = this->row();
    const int terms = least(plan_.terms_of(first_segment_ + done_, count), count);
    const int features = slices_.features();
    const R reducer = reducer_;
    Result* __restrict result = first_ + done_++ * slices_.stride();
    if (terms <= 0) {
      const Result even = plan_.fill_of<Result>(row, 0), odd = plan_.fill_of<Result>(row, 1);
      for (int i = 0; i < features; ++i) result[i] = i % 2 ? odd : even;
    } else {
      const int origin = static_cast<int>(row * plan_.partition.size - begin);
      for (int i = 0; i < features; ++i)
        result[i] = plan_.finish(reducer, states[i], terms, row, origin);
    }
  }

  // For a batch of segments of one feature. The usual call takes a loop that vectorises, and has no
  // branch for the empty ones, which come at random.
  void write_all(const State* __restrict states, const int64_t* begins,
                 const int* __restrict counts, int size) {
    if (GivesPlace<R> || plan_.lengths || plan_.fill.row_stride > 0) {
      for (int i = 0; i < size; ++i) write(states + i, begins[i], counts[i]);
      return;
    }
    using ResultBits = Bits<sizeof(Result)>;
    const auto fill = bit_cast<ResultBits>(plan_.fill_of<Result>(0, 0));
    const R reducer = reducer_;
    auto* __restrict result = reinterpret_cast<ResultBits*>(first_ + done_);
    for (int i = 0; i < size; ++i) {
      const auto finished = bit_cast<ResultBits>(reducer.finish(states[i], counts[i]));
      result[i] = counts[i] > 0 ? finished : fill;
    }
    done_ += size;
  }

 private:
  const ReduceSegmentsPlan& plan_;
  const R reducer_;
  const Slices<R, kOne> slices_;
  const int64_t first_row_, first_segment_;
  Result* const first_;
  uint32_t done_ = 0;
};

int64_t bytes_moved(const ReduceSegmentsPlan& plan) {
  const Partition& partition = plan.partition;
  return partition.rows * (int64_t{partition.size} + partition.segments) * plan.features *
         plan.width;
}

template <class R>
void reduce_elements(const ReduceSegmentsPlan& plan, const R& reducer, const Threads& threads) {
  for_each_portion(plan, bytes_moved(plan), threads,
                   [&plan, reducer](const Portion& portion, uint32_t) {
                     const Slices<R, true> slices(plan, 0);
                     Results results(plan, reducer, portion, slices);
                     SegmentReader(plan.partition, portion)
                         .for_batches([&](const int64_t* begins, const int* counts, int size) {
                           typename R::State states[SegmentReader::kMaxBatch];
                           fold_each(reducer, slices, states, begins, counts, size);
                           results.write_all(states, begins, counts, size);
                         });
                   });
}

template <class R>
void reduce_slices(const ReduceSegmentsPlan& plan, const R& reducer, const Threads& threads) {
  for_each_portion(
      plan, bytes_moved(plan), threads, [&plan, reducer](const Portion& portion, uint32_t part) {
        const Slices<R, false> slices(plan, part);
        Results results(plan, reducer, portion, slices);
        alignas(64) typename R::State states[kCpuPartFeatures];
        SegmentReader(plan.partition, portion)
            .for_batches([&](const int64_t* begins, const int* counts, int size) {
              for (int i = 0; i < size; ++i) {
                plan.order.is_given() ? fold_ordered(plan, reducer, slices, states, results.row(),
                                                     begins[i], counts[i])
                                      : fold(reducer, slices, states, begins[i], counts[i]);
                results.write(states, begins[i], counts[i]);
              }
            });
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
