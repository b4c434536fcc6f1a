// Encodes a block's span of keys, wherever they come from and whatever they are made of.
//
// A thread for each key notes whether it is a head, or *joins* the run before it. The heads are
// then listed, and neighbouring threads write neighbouring slots. A span pads as a tile of a chain
// does.
//
// A `Source` has these members. Positions count from the span's start, and may be one outside it.
//
//   is_valid(position, column)     whether the key is unmasked
//   equals_previous(position)
//   place(position, column)        where the key stood in its original row
//   part<Part>(position, number)
//   set_inverse(position, slot)

#pragma once

#include "cuda/encode_elements.h"
#include "cuda/ranked_bits.cuh"
#include "cuda/vectors.cuh"

namespace baracuda::cuda {

// Whole rows, or a stretch of one.
struct KeySpan {
  int64_t row;
  int rows, column, keys;
};

// The runs of a span, in shared memory.
struct SpanRuns {
  static constexpr int kThreads = kElementThreads, kWords = kElementTileKeys / 32;

  RankedBits<kThreads, kWords> heads;
  // It has a bit for the key after the span too, which says whether the last run is open.
  uint32_t joins[kWords + 1];
  uint16_t head_list[kElementTileKeys];

  // Returns the number of heads. The list needs a further barrier.
  template <class Source>
  JB_DEVICE int find(const Encoding& encoding, KeySpan span, const Source& source) {
    const int lane = thread_index() % kWarpSize;
#pragma unroll 2
    for (int position = thread_index(); position - lane <= span.keys; position += kThreads) {
      uint32_t row = span.column + least(position, span.keys);
      const int column = encoding.by_length.take_digit(row);
      const bool is_valid =
          position < span.keys + (column > 0) && source.is_valid(position, column);
      const uint32_t joined = __ballot_sync(
          kAllLanes, is_valid && column > 0 && source.is_valid(position - 1, column - 1) &&
                         source.equals_previous(position));
      const uint32_t valid = __ballot_sync(kAllLanes, is_valid);
      if (lane > 0) continue;
      joins[position / 32] = joined;
      heads.words[position / 32] = valid & ~joined;
    }
    __syncthreads();
    const int count = heads.rank(0, span.keys);
    if (const int first = 16 * thread_index(); first < span.keys) {
      int i = heads.rank_of(first);
      for (uint32_t bits = heads.words[first / 32] >> first % 32 & 0xffff; bits; bits &= bits - 1) {
        head_list[i++] = first + __ffs(bits) - 1;
      }
    }
    return count;
  }

  JB_DEVICE bool is_valid(uint32_t position) const {
    return (heads.words[position / 32] | joins[position / 32]) >> position % 32 & 1;
  }

  // The first key from `position` on that joins no run. It is past `last` if none up to that is.
  JB_DEVICE int next_break(uint32_t position, int last) const {
    int w = position / 32;
    uint32_t breaks = ~joins[w] & ~0u << position % 32;
    while (!breaks && w < last / 32) breaks = ~joins[++w];
    return breaks ? w * 32 + __ffs(breaks) - 1 : last + 1;
  }
};

// `exchange(own)` returns the row's progress before the span. Any thread may call `own()` for the
// span's.
template <class Source, class Exchange>
JB_DEVICE void encode_span(const Encoding& encoding, KeySpan span, const Source& source,
                           Exchange exchange) {
  constexpr int kThreads = kElementThreads;
  __shared__ SpanRuns runs;
  const int heads = runs.find(encoding, span, source);
  __syncthreads();
  const Progress before = exchange(
      [&] { return Progress{heads, span.keys - (heads > 0 ? runs.head_list[heads - 1] : 0)}; });
  const int row_keys = span.rows > 1 ? encoding.length : span.keys;
  const auto first_head = [&](int row) { return runs.heads.rank_of(row * row_keys); };

  // A run that is open at the end of a span gets its count from the span in which it ends.
  if (thread_index() == 0 && runs.joins[0] & 1 && before.runs <= encoding.size) {
    if (const int end = runs.next_break(0, span.keys); end <= span.keys) {
      encoding.counts[span.row * encoding.size + before.runs - 1] = before.tail + end;
    }
  }
  if (span.column + row_keys == encoding.length) {
    for (int row = thread_index(); row < span.rows; row += kThreads) {
      encoding.num_runs[span.row + row] = before.runs + first_head(row + 1) - first_head(row);
    }
  }

  // Each row has a slot for each of its keys: those of its runs, and then padding.
  const int first_padding = encoding.length - span.column - row_keys + before.runs;
  const int slots = most(least(row_keys, encoding.size - before.runs), 0);
  const int wanted =
      span.rows > 1 ? span.rows * slots : least(slots, most(heads, encoding.size - first_padding));
  const Divider by_slots = encoding.size < encoding.length ? encoding.by_size : encoding.by_length;
  struct Slot {
    int row;
    // Through all rows.
    int64_t number;
    // Of its head, or -1 for padding.
    int position;
  };
  const auto slot_at = [&](int i) {
    const int row = span.rows > 1 ? by_slots.divide(i) : 0, run = i - row * slots;
    const int head = first_head(row) + run;
    const bool is_run = head < first_head(row + 1);
    return Slot{row,
                (span.row + row) * encoding.size + (is_run ? before.runs : first_padding) + run,
                is_run ? runs.head_list[head] : -1};
  };
  JB_NO_UNROLL
  for (int i = thread_index(); i < wanted; i += kThreads) {
    const auto [row, slot, position] = slot_at(i);
    const int end = position < 0 ? position : runs.next_break(position + 1, span.keys);
    if (end <= span.keys) encoding.counts[slot] = end - position;
    if (!encoding.index) continue;
    encoding.index[slot] = position < 0
                               ? encoding.length
                               : source.place(position, span.column + position - row * row_keys);
  }
  // With a thread for each part, the stores fill whole sectors.
  visit_width<8>(encoding.key_bytes(), [&]<class Part>(Part) {
#pragma unroll 2
    for (int i = thread_index(); i < wanted * encoding.parts; i += kThreads) {
      uint32_t key = i;
      const int part = encoding.by_parts.take_digit(key);
      const auto [row, slot, position] = slot_at(key);
      reinterpret_cast<Part*>(encoding.values)[slot * encoding.parts + part] =
          position < 0 ? load<Part>(encoding.fill.of_row(span.row + row))
                       : source.template part<Part>(position, part);
    }
  });

  if (!encoding.inverse) return;
#pragma unroll 4
  for (int position = thread_index(); position < span.keys; position += kThreads) {
    const int origin =
        span.rows > 1 ? first_head(encoding.by_length.divide(position)) : -before.runs;
    const int run = runs.heads.rank_of(position + 1) - origin - 1;
    source.set_inverse(position,
                       runs.is_valid(position) ? least(run, encoding.size) : encoding.size);
  }
}

}  // namespace baracuda::cuda
