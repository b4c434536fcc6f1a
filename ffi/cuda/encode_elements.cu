// Encodes rows of keys in global memory with `encode_span`. Short rows share a block, and the tiles
// of a long one look back.

#include "cuda/encode_span.cuh"
#include "cuda/look_back.cuh"
#include "cuda/staging.cuh"
#include "cuda/stream.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kElementThreads;

// The shared memory for a span's keys, and one on each side.
int staged_bytes(int key_bytes) { return stage_bytes((kElementTileKeys + 2) * key_bytes); }

// A span's keys in shared memory. With `kIsPlain`, they have one part and are sorted.
template <class Word, bool kIsPlain>
class StagedSpan {
 public:
  // It ends with a barrier.
  JB_DEVICE StagedSpan(const Encoding& encoding, const KeySequence& sequence, KeySpan span)
      : encoding_(encoding),
        sequence_(sequence),
        row_start_(span.row * encoding.length),
        start_(row_start_ + span.column),
        kept_(encoding.length -
              (sequence.left_out ? sequence.left_out[span.row * sequence.left_out_pitch] : 0)) {
    const int before = span.column > 0,
              count = before + span.keys + (span.column + span.keys < encoding.length);
    const Word* words = reinterpret_cast<const Word*>(sequence.words);
    Word* staged = reinterpret_cast<Word*>(dynamic_shared());
    if (kIsPlain || !sequence.is_gathered) {
      const Input input = {sequence.words,
                           encoding.rows * encoding.length * parts() * int64_t{sizeof(Word)}};
      staged = start_span<kThreads>(input, words + (start_ - before) * parts(), count * parts(),
                                    dynamic_shared());
      if (sequence.places && thread_index() == 0)
        prefetch_span(sequence.places + start_, span.keys * sizeof(int32_t));
    } else {
      gather(words + row_start_ * parts(), sequence.places + start_ - before, count, staged);
    }
    offset_ = reinterpret_cast<std::byte*>(staged + before * parts()) - dynamic_shared();
    finish_spans();
  }

  JB_DEVICE bool is_valid(int position, int column) const {
    if (kIsPlain || sequence_.left_out) return column < kept_;
    return !encoding_.where || encoding_.where[start_ + position];
  }

  JB_DEVICE bool equals_previous(int position) const {
    const Word *own = key(position), *previous = key(position - 1);
    const KeyOrder order = encoding_.key_order();
    bool is_equal = true;
    JB_NO_UNROLL
    for (int i = 0; i < parts(); ++i) is_equal &= order.are_equal(own[i], previous[i]);
    return is_equal;
  }

  JB_DEVICE int place(int position, int column) const {
    return sequence_.places ? sequence_.places[start_ + position] : column;
  }

  JB_DEVICE void copy_key(int position, int64_t slot) const {
    const Word* own = key(position);
    if (kIsPlain && encoding_.key_bytes() == sizeof(Word)) {
      reinterpret_cast<Word*>(encoding_.values)[slot] = *own;
    } else {
      set_value(encoding_, slot, [&](auto, int i) { return own[i]; });
    }
  }

  JB_DEVICE void set_inverse(int row, int place, int slot) const {
    encoding_.inverse[row_start_ + row * encoding_.length + place] = slot;
  }

 private:
  JB_DEVICE int parts() const { return kIsPlain ? 1 : encoding_.parts; }

  JB_DEVICE const Word* key(int position) const {
    return reinterpret_cast<const Word*>(dynamic_shared() + offset_) + position * parts();
  }

  // A sequence that is gathered has long rows, so its spans lie within one.
  JB_DEVICE void gather(const Word* row, const int32_t* places, int count, Word* staged) const {
    constexpr int kBatch = 6;
    JB_NO_UNROLL
    for (int first = thread_index(); first < count; first += kBatch * kThreads) {
      const Word* from[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k)
        from[k] = row + int64_t{places[least(first + k * kThreads, count - 1)]} * parts();
      JB_NO_UNROLL
      for (int part = 0; part < parts(); ++part) {
        Word batch[kBatch];
        JB_UNROLL
        for (int k = 0; k < kBatch; ++k) batch[k] = from[k][part];
        JB_UNROLL
        for (int k = 0; k < kBatch; ++k) {
          if (first + k * kThreads < count)
            staged[(first + k * kThreads) * parts() + part] = batch[k];
        }
      }
    }
  }

  const Encoding& encoding_;
  const KeySequence& sequence_;
  int64_t row_start_, start_;
  int kept_, offset_;
};

template <class Word, bool kIsPlain>
__global__ void __launch_bounds__(kThreads, 6)
    encode_elements(const __grid_constant__ Encoding encoding,
                    const __grid_constant__ KeySequence sequence, uint64_t* statuses,
                    Divider tiles_per_row, int rows_per_tile) {
  const uint32_t tile = tiles_per_row.divisor > 1 ? take_ticket(statuses) : blockIdx.x;
  uint32_t group = tile;
  const int predecessors = tiles_per_row.take_digit(group);
  KeySpan span = {int64_t{group} * rows_per_tile, predecessors * kElementTileKeys};
  const int rows = static_cast<int>(least<int64_t>(encoding.rows - span.row, rows_per_tile));
  span.keys = least(rows * encoding.length - span.column, kElementTileKeys);

  const StagedSpan<Word, kIsPlain> source(encoding, sequence, span);
  encode_span(encoding, span, source, [&](auto own_progress) {
    if (tiles_per_row.divisor == 1) return Progress{0, 0};
    __shared__ Progress earlier;
    if (thread_index() < kWarpSize) {
      uint64_t* status = statuses + 1 + tile;
      const Progress own = own_progress();
      if (thread_index() == 0 && predecessors > 0) publish(status, TileStatus::kOfTile, own);
      const Progress found = look_back(status, predecessors);
      if (thread_index() == 0)
        publish(status, TileStatus::kOfRowSoFar, (earlier = found).then(own));
    }
    __syncthreads();
    return earlier;
  });
}

__global__ void __launch_bounds__(kThreads)
    pad_slots(const __grid_constant__ Encoding encoding, Divider by_extra) {
  const int64_t first = int64_t{blockIdx.x} * kElementTileKeys,
                first_row = first / by_extra.divisor;
  const int64_t skipped = first - first_row * by_extra.divisor;
  JB_NO_UNROLL
  for (int i = thread_index(); i < kElementTileKeys; i += kThreads) {
    // The quotient is taken in two steps, since the sum may not fit in 31 bits.
    const int64_t beyond = skipped + i - by_extra.divisor;
    uint32_t further = beyond < 0 ? 0 : static_cast<uint32_t>(beyond);
    const int slot = beyond < 0 ? static_cast<int>(skipped + i) : by_extra.take_digit(further);
    const int64_t row = first_row + (beyond < 0 ? 0 : 1 + further);
    if (row < encoding.rows) pad_slot(encoding, row, row * encoding.size + encoding.length + slot);
  }
}

}  // namespace

void launch_encode_elements(const Encoding& encoding, const KeySequence& sequence,
                            uint64_t* statuses, const Stream& stream) {
  launch_pad_slots(encoding, stream);
  if (encoding.length == 0) stream.clear(encoding.num_runs, encoding.rows * sizeof(int32_t));
  const int64_t tiles_per_row = element_tiles_per_row(encoding);
  const int rows_per_tile = most(kElementTileKeys / most(encoding.length, 1), 1);
  if (tiles_per_row > 1) stream.clear(statuses, element_status_bytes(encoding));
  const auto launch = [&]<class Word, bool kIsPlain>(Word, std::bool_constant<kIsPlain>) {
    stream.launch<encode_elements<Word, kIsPlain>, kThreads>(
        ceil_div(encoding.rows, rows_per_tile) * tiles_per_row,
        staged_bytes(encoding.parts * sizeof(Word)), encoding, sequence, statuses,
        Divider(tiles_per_row), rows_per_tile);
  };
  if (encoding.parts == 1) {
    return sequence.word_bytes == 4 ? launch(uint32_t{}, std::true_type{})
                                    : launch(uint64_t{}, std::true_type{});
  }
  visit_width<8>(sequence.word_bytes, [&](auto word) { launch(word, std::false_type{}); });
}

void launch_pad_slots(const Encoding& encoding, const Stream& stream) {
  const int64_t extra = most(encoding.size - encoding.length, 0);
  stream.launch<pad_slots, kThreads>(ceil_div<int64_t>(encoding.rows * extra, kElementTileKeys), 0,
                                     encoding, Divider(extra));
}

}  // namespace baracuda::cuda
