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
    const uint32_t part = plan.num_parts.take_digit(number);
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
              portion.segments) {}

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

  // Calls `visit(begin, count)` for all of the portion's segments in order, with the slots numbered
  // through the whole array. It is one loop, so a new row costs no more than a new segment.
  template <class Visit>
  JB_INLINE void for_all(Visit&& visit) {
    const int64_t size = partition_.size, start = portion_.chunk.start;
    const int segments = portion_.segments, last_segment = portion_.first_segment + segments;
    int64_t row = portion_.row, begin = row * size + start, row_end = (row + 1) * size;
    for (int left = segments; left > 0 && row < portion_.row + portion_.rows;) {
      // Rows that share their counts read them once.
      const int64_t place = partition_.first_count(row) + last_segment - left;
      if (place != begin_ || place == end_) read_from(place);
      for (const uint32_t count : std::span(counts_, end_ - begin_)) {
        const int64_t end = least(begin + count, row_end);
        visit(begin, static_cast<int>(end - begin));
        begin = end;
        if (--left == 0) {
          left = segments;
          begin = row_end + start;
          row_end += size;
          ++row;
        }
      }
    }
  }

 private:
  static constexpr int kAtOnce = 512;

  void read_from(int64_t place);

  const Partition& partition_;
  const Portion portion_;
  // Places among all the counts: the portion's end, and the range that has been read.
  const int64_t last_;
  int64_t begin_ = 0, end_ = 0;
  // Each is limited to the range from 0 to the row's size.
  uint32_t counts_[kAtOnce];
};

}  // namespace baracuda::cpu
