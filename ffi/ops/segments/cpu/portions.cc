#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

template <class Visit>
JB_INLINE void visit_counts(const Partition& partition, int64_t place, Visit&& visit) {
  visit_width<8>(partition.counts.width, [&]<class Count>(Count) {
    visit(reinterpret_cast<const Count*>(partition.counts.data) + place);
  });
}

}  // namespace

void SegmentReader::read_from(int64_t place) {
  const Counts format = partition_.counts;
  const uint32_t size = partition_.size;
  const int segments = static_cast<int>(least<int64_t>(kAtOnce, last_ - place));
  begin_ = place;
  end_ = place + segments;
  visit_counts(partition_, place, [&](auto* counts) {
    for (int i = 0; i < segments; ++i) counts_[i] = format.clamp(counts[i], size);
  });
}

void find_chunk_starts(const Partition& partition, const Threads& threads) {
  const int64_t chunks = partition.num_chunks, rows = partition.table_rows();
  const uint32_t size = partition.size;
  threads.for_each(
      rows * chunks, partition.chunk_segments * partition.counts.width, [&](int64_t i) {
        const int first_segment = static_cast<int>(i % chunks) * partition.chunk_segments;
        const int segments = least(partition.chunk_segments, partition.segments - first_segment);
        uint64_t total = 0;
        visit_counts(partition, partition.first_count(i / chunks) + first_segment,
                     [&](auto* counts) {
                       for (int k = 0; k < segments; ++k)
                         total += partition.counts.clamp(counts[k], size);
                     });
        partition.chunk_table[i] = static_cast<int32_t>(least<uint64_t>(total, size));
      });
  threads.for_each(rows, chunks * sizeof(int32_t), [&](int64_t row) {
    uint32_t start = 0;
    for (int32_t& entry : std::span(partition.table_of(row), chunks)) {
      start = least(start + std::exchange(entry, start), size);
    }
  });
}

Portion find_portion(const Partition& partition, uint32_t number) {
  const uint32_t step = partition.num_steps.take_digit(number);
  const int64_t row = int64_t{number} * partition.rows_per_block;
  const int32_t* starts = partition.table_of(row);
  int low = 0, high = partition.num_chunks;
  while (high - low > 1) {
    const int middle = low + (high - low) / 2;
    (partition.first_step(middle, starts[middle]) <= step ? low : high) = middle;
  }
  return partition.portion(row, step, partition.chunk(starts, low));
}

}  // namespace baracuda::cpu
