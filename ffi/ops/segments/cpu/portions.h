// Walks the segments of a partition on the CPU.

#pragma once

#include "cpu/threads.h"
#include "ops/segments/partition.h"

namespace baracuda::cpu {

// Fills the table of where each chunk of the counts starts.
void find_chunk_starts(const Partition& partition, const Threads& threads);

Portion find_portion(const Partition& partition, uint32_t number);

// Calls `visit(portion, part)` for each of a plan's blocks, which move `bytes` in all.
template <class Plan, class Visit>
void for_each_portion(const Plan& plan, int64_t bytes, const Threads& threads, Visit visit) {
  find_chunk_starts(plan.partition, threads);
  threads.for_each(plan.num_blocks, bytes / plan.num_blocks, [&](int64_t block) {
    auto number = static_cast<uint32_t>(block);
    uint32_t part = 0;
    if constexpr (requires { plan.num_parts; }) part = plan.num_parts.take_digit(number);
    visit(find_portion(plan.partition, number), part);
  });
}

// Reads a portion's counts in order, many at a time even where a row has few.
class SegmentReader {
 public:
  SegmentReader(const Partition& partition, const Portion& portion)
      : partition_(partition),
        portion_(portion),
        last_(partition.first_count(portion.row + portion.rows - 1) + portion.first_segment +
              portion.segments),
        row_(portion.row),
        next_begin_(portion.row * partition.size + portion.chunk.start),
        left_(portion.segments) {}

  // Calls `visit(segment, begin, end)` with the slots of the portion's segments in `row`, in order,
  // for as long as it returns true.
  template <class Visit>
  JB_INLINE void for_each(int64_t row, Visit&& visit) {
    const uint32_t size = partition_.size;
    uint32_t begin = portion_.chunk.start;
    for (int done = 0; done < portion_.segments; done += kAtOnce) {
      const int first = portion_.first_segment + done,
                segments = least(kAtOnce, portion_.segments - done);
      const int64_t place = partition_.first_count(row) + first;
      if (place < begin_ || place + segments > end_) read_from(place);
      const uint32_t* counts = counts_ + (place - begin_);
      for (int i = 0; i < segments; ++i) {
        const uint32_t end = least(begin + counts[i], size);
        if (!visit(first + i, static_cast<int>(begin), static_cast<int>(end))) return;
        begin = end;
      }
    }
  }

  // The most segments in a batch.
  static constexpr int kMaxBatch = 1024;

  // Calls `visit(begins, counts, size)` for all of the portion's segments in order, a batch at a
  // time, with the slots numbered through the whole array. The portion must have its segments
  // whole.
  template <class Visit>
  JB_INLINE void for_batches(Visit&& visit) {
    while (const int found = find_next()) visit(found_begins_, found_counts_, found);
  }

  // Calls `visit(begin, count)` for each of them, and `visit_gap` likewise for the slots between.
  template <class Visit, class VisitGap>
  JB_INLINE void for_all(Visit&& visit, VisitGap&& visit_gap) {
    int64_t done = portion_.row * partition_.size + portion_.begin;
    const int64_t end = done + int64_t{portion_.rows} * (portion_.end - portion_.begin);
    for_batches([&](const int64_t* begins, const int* counts, int size) {
      for (int i = 0; i < size; ++i) {
        if (done < begins[i]) visit_gap(done, begins[i] - done);
        visit(begins[i], counts[i]);
        done = begins[i] + counts[i];
      }
    });
    if (done < end) visit_gap(done, end - done);
  }

 private:
  static constexpr int kAtOnce = kMaxBatch / 2;

  void read_from(int64_t place);
  // Finds the next segments of `for_batches`, and returns how many.
  int find_next();
  template <bool kHasStarts>
  int find_next();

  const Partition& partition_;
  const Portion portion_;
  // Places among all the counts: the portion's end, and the range that has been read.
  const int64_t last_;
  int64_t begin_ = 0, end_ = 0;
  // Each is limited to the range from 0 to the row's size.
  uint32_t counts_[kAtOnce], starts_[kAtOnce + 1];

  // Where `for_batches` has got to, and the segments of that row that are left.
  int64_t row_, next_begin_;
  int left_;
  int64_t found_begins_[kMaxBatch];
  int found_counts_[kMaxBatch];
};

}  // namespace baracuda::cpu
