// Walks the runs of a partition on the CPU.

#pragma once

#include "core/partition.h"
#include "cpu/threads.h"

namespace baracuda::cpu {

// Fills the table of where each chunk of the counts starts.
void find_chunk_starts(const Partition& partition, const Threads& threads);

Share find_share(const Partition& partition, uint32_t number);

// Copies some counts of `row` to `out`, each limited to the range from 0 to the row's size.
void read_counts(const Partition& partition, int64_t row, int first_run, int runs, uint32_t* out);

// Calls `visit(run, begin, end)` with the slots of the share's runs in `row`, in order, for as long
// as it returns true.
template <class Visit>
JB_INLINE void for_each_run(const Partition& partition, const Share& share, int64_t row,
                            Visit&& visit) {
  constexpr int kAtOnce = 512;
  const uint32_t size = partition.size;
  uint32_t counts[kAtOnce], begin = share.chunk.start;
  for (int done = 0; done < share.runs; done += kAtOnce) {
    const int first = share.first_run + done, runs = least(kAtOnce, share.runs - done);
    read_counts(partition, row, first, runs, counts);
    for (int i = 0; i < runs; ++i) {
      const uint32_t end = least(begin + counts[i], size);
      if (!visit(first + i, static_cast<int>(begin), static_cast<int>(end))) return;
      begin = end;
    }
  }
}

}  // namespace baracuda::cpu
