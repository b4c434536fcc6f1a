// Walks the runs of a partition on the CPU.

#pragma once

#include "cpu/threads.h"
#include "ops/segments/partition.h"

namespace baracuda::cpu {

// Fills the table of where each chunk of the counts starts.
void find_chunk_starts(const Partition& partition, const Threads& threads);

Share find_share(const Partition& partition, uint32_t number);

// Reads a share's counts in order, many at a time even where a row has few.
class Runs {
 public:
  Runs(const Partition& partition, const Share& share)
      : partition_(partition),
        share_(share),
        last_(partition.first_count(share.row + share.rows - 1) + share.first_run + share.runs) {}

  // Calls `visit(run, begin, end)` with the slots of the share's runs in `row`, in order, for as
  // long as it returns true.
  template <class Visit>
  JB_INLINE void for_each(int64_t row, Visit&& visit) {
    const uint32_t size = partition_.size;
    uint32_t begin = share_.chunk.start;
    for (int done = 0; done < share_.runs; done += kAtOnce) {
      const int first = share_.first_run + done, runs = least(kAtOnce, share_.runs - done);
      const int64_t place = partition_.first_count(row) + first;
      if (place < begin_ || place + runs > end_) read_from(place);
      const uint32_t* counts = counts_ + (place - begin_);
      for (int i = 0; i < runs; ++i) {
        const uint32_t end = least(begin + counts[i], size);
        if (!visit(first + i, static_cast<int>(begin), static_cast<int>(end))) return;
        begin = end;
      }
    }
  }

 private:
  static constexpr int kAtOnce = 512;

  void read_from(int64_t place);

  const Partition& partition_;
  const Share share_;
  // Places among all the counts: the share's end, and the range that has been read.
  const int64_t last_;
  int64_t begin_ = 0, end_ = 0;
  // Each is limited to the range from 0 to the row's size.
  uint32_t counts_[kAtOnce];
};

}  // namespace baracuda::cpu
