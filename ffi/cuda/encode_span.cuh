// Encodes a block's span of keys, wherever they come from, with a thread for each key in turn.
//
// A first pass notes which keys are heads and which *join* the run before them. In the second, each
// key writes one of its row's first `length` slots: a head that of its run, and any other key one
// of padding, counted from the back. A run's last key writes its count.
//
//   keys    7 7 7 2 2 5
//   writes  0 5 4 1 3 2      slots 0 to 2 hold the runs
//
// A `Source` has these members. Positions count from the span's start, and may be one outside it.
//
//   is_valid(position, column)     whether the key is unmasked
//   equals_previous(position)
//   place(position, column)        where the key stood in its original row
//   copy_key(position, slot)       where the slot counts through all rows
//   set_inverse(row, place, slot)  where the row counts from the span's first

#pragma once

#include "cuda/encode_elements.h"
#include "cuda/ranked_bits.cuh"
#include "cuda/vectors.cuh"

namespace baracuda::cuda {

// Whole rows, or a stretch of one.
struct KeySpan {
  int64_t row;
  int column, keys;
};

// Sets each part of a slot's value, which counts through all rows, to `part(i)`.
template <class Part>
JB_DEVICE void set_value(const Encoding& encoding, int64_t slot, Part part) {
  visit_width<8>(encoding.key_bytes(), [&]<class T>(T type) {
    T* value = reinterpret_cast<T*>(encoding.values) + slot * encoding.parts;
    JB_NO_UNROLL
    for (int i = 0; i < encoding.parts; ++i) value[i] = static_cast<T>(part(type, i));
  });
}

JB_DEVICE void pad_slot(const Encoding& encoding, int64_t row, int64_t slot) {
  set_value(encoding, slot, [&]<class T>(T, int) { return load<T>(encoding.fill.of_row(row)); });
  encoding.counts[slot] = 0;
  if (encoding.index) encoding.index[slot] = encoding.length;
}

// `exchange(own)` returns the row's progress before the span. Any thread may call `own()` for the
// span's.
template <class Source, class Exchange>
JB_DEVICE void encode_span(const Encoding& encoding, KeySpan span, const Source& source,
                           Exchange exchange) {
  constexpr int kThreads = kElementThreads, kBatch = 4;
  __shared__ RankedBits<kThreads, kElementTileKeys / 32> heads;
  __shared__ uint32_t joins[kElementTileKeys / 32 + 1];
  const auto joins_at = [](uint32_t position) { return joins[position / 32] >> position % 32 & 1; };
  // The key's row within the span, and its column.
  const auto locate = [&](uint32_t position) {
    uint32_t row = span.column + position;
    const int column = encoding.by_length.take_digit(row);
    return int2{static_cast<int>(row), column};
  };

  // The key after the span says whether the last run ends with it.
  const int lane = thread_index() % kWarpSize;
  JB_NO_UNROLL
  for (int first = thread_index(); first - lane <= span.keys; first += kBatch * kThreads) {
    bool is_valid[kBatch], does_join[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const int position = first + k * kThreads, column = locate(least(position, span.keys)).y;
      is_valid[k] = position < span.keys + (column > 0) && source.is_valid(position, column);
      does_join[k] = is_valid[k] && column > 0 && source.is_valid(position - 1, column - 1) &&
                     source.equals_previous(position);
    }
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const int position = first + k * kThreads;
      const uint32_t joined = __ballot_sync(kAllLanes, does_join[k]);
      const uint32_t valid = __ballot_sync(kAllLanes, is_valid[k]);
      if (lane > 0 || position > span.keys) continue;
      joins[position / 32] = joined;
      heads.words[position / 32] = valid & ~joined;
    }
  }
  __syncthreads();
  const int runs = heads.rank(0, span.keys);
  const Progress before =
      exchange([&] { return Progress{runs, span.keys - most(heads.last_set(span.keys), 0)}; });

  JB_NO_UNROLL
  for (int first = thread_index(); first < span.keys; first += kBatch * kThreads) {
    int places[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const int position = least(first + k * kThreads, span.keys - 1);
      places[k] = source.place(position, locate(position).y);
    }
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const int position = first + k * kThreads;
      if (position >= span.keys) break;
      const auto [own_row, column] = locate(position);
      const int64_t row = span.row + own_row, first_slot = row * encoding.size;
      const bool is_head = heads.is_set(position), is_valid = is_head || joins_at(position);
      const int run = heads.rank_of(position) + is_head - 1 +
                      (own_row > 0 ? -heads.rank_of(position - column) : before.runs);
      if (is_head && run < encoding.size) {
        source.copy_key(position, first_slot + run);
        if (encoding.index) encoding.index[first_slot + run] = places[k];
      }
      if (const int slot = encoding.length - column + run; !is_head && slot < encoding.size) {
        pad_slot(encoding, row, first_slot + slot);
      }
      if (is_valid && run < encoding.size && !joins_at(position + 1)) {
        const int head = heads.last_set(position);
        encoding.counts[first_slot + run] = position + 1 - (head < 0 ? -before.tail : head);
      }
      if (column == encoding.length - 1) encoding.num_runs[row] = run + 1;
      if (encoding.inverse) {
        source.set_inverse(own_row, places[k],
                           is_valid ? least(run, encoding.size) : encoding.size);
      }
    }
  }
}

}  // namespace baracuda::cuda
