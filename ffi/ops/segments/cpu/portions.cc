#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

template <class Visit>
JB_INLINE void visit_integers(const Integers& format, int64_t place, Visit&& visit) {
  visit_width<8>(format.width, [&]<class Integer>(Integer) {
    visit(reinterpret_cast<const Integer*>(format.data) + place);
  });
}

void read_integers(const Integers format, int64_t place, int count, uint32_t size, uint32_t* out) {
  visit_integers(format, place, [&](auto* integers) {
    for (int i = 0; i < count; ++i) out[i] = format.clamp(integers[i], size);
  });
}

// The reach of a chunk that is not its row's last.
uint32_t reach_of_chunk(const Partition& partition, int64_t first) {
  const uint32_t size = partition.size;
  const int segments = partition.chunk_segments;
  if (const Integers format = partition.starts; format.is_given()) {
    uint32_t last = 0;
    visit_integers(format, first, [&](auto* starts) {
      for (int i = 0; i <= segments; ++i) last = most(last, format.clamp(starts[i], size));
    });
    return last;
  }
  uint64_t total = 0;
  visit_integers(partition.counts, first, [&](auto* counts) {
    for (int i = 0; i < segments; ++i) total += partition.counts.clamp(counts[i], size);
  });
  return static_cast<uint32_t>(least<uint64_t>(total, size));
}

}  // namespace

void SegmentReader::read_from(int64_t place) {
  const int segments = static_cast<int>(least<int64_t>(kAtOnce, last_ - place));
  begin_ = place;
  end_ = place + segments;
  read_integers(partition_.counts, place, segments, partition_.size, counts_);
  if (partition_.starts.is_given()) {
    read_integers(partition_.starts, place, segments + (end_ < last_), partition_.size, starts_);
  }
}

// It is one loop over the segments, so a new row costs no more than a new segment.
template <bool kHasStarts>
int SegmentReader::find_next() {
  const int64_t size = partition_.size, start = portion_.chunk.start, end = portion_.chunk.end;
  const int segments = portion_.segments, last_segment = portion_.first_segment + segments;
  int64_t row = row_, origin = row * size, begin = next_begin_;
  int left = left_, found = 0;
  while (found <= kAtOnce && left > 0 && row < portion_.row + portion_.rows) {
    // Rows that share their counts read them once.
    const int64_t place = partition_.first_count(row) + last_segment - left;
    if (place != begin_ || place == end_) read_from(place);
    int64_t row_end = origin + end;
    for (int i = 0, count = static_cast<int>(end_ - begin_); i < count; ++i, ++found) {
      int64_t limit = row_end;
      if constexpr (kHasStarts) {
        begin = most(begin, origin + starts_[i]);
        if (left > 1) limit = most(begin, origin + starts_[i + 1]);
      }
      const int64_t stop = least(begin + counts_[i], limit);
      found_begins_[found] = begin;
      found_counts_[found] = static_cast<int>(stop - begin);
      begin = stop;
      if (--left == 0) [[unlikely]] {
        left = segments;
        row_end += size;
        origin += size;
        begin = origin + start;
        ++row;
      }
    }
  }
  row_ = row;
  next_begin_ = begin;
  left_ = left;
  return found;
}

int SegmentReader::find_next() {
  return partition_.starts.is_given() ? find_next<true>() : find_next<false>();
}

void find_chunk_starts(const Partition& partition, const Threads& threads) {
  const int64_t chunks = partition.num_chunks, rows = partition.table_rows();
  threads.for_each(
      rows * chunks, partition.chunk_segments * partition.counts.width, [&](int64_t i) {
        const int64_t first =
            partition.first_count(i / chunks) + i % chunks * partition.chunk_segments;
        partition.chunk_table[i] = i % chunks + 1 < chunks ? reach_of_chunk(partition, first) : 0;
      });
  threads.for_each(rows, chunks * sizeof(int32_t), [&](int64_t row) {
    uint32_t start = 0;
    for (int32_t& entry : std::span(partition.table_of(row), chunks)) {
      start = partition.advance()(start, std::exchange(entry, start));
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
