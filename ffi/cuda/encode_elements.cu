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

// A span's keys in shared memory, as the `Source` of `encode_span`.
template <class Part>
class StagedSpan {
 public:
  // It ends with a barrier.
  JB_DEVICE StagedSpan(const Encoding& encoding, const KeyPlaces& order, KeySpan span)
      : encoding_(encoding),
        places_(order.places),
        scatters_inverse_(order.scatters_inverse),
        row_start_(span.row * encoding.length),
        start_(row_start_ + span.column),
        kept_(encoding.length - (places_ ? order.left_out[span.row * order.left_out_pitch] : 0)) {
    const int before = span.column > 0,
              count = before + span.keys + (span.column + span.keys < encoding.length);
    const Part* keys = reinterpret_cast<const Part*>(encoding.keys);
    Part* staged = reinterpret_cast<Part*>(dynamic_shared());
    if (places_) {
      gather(keys + row_start_ * parts(), places_ + start_ - before, count, staged);
    } else {
      const Input input = {encoding.keys,
                           encoding.rows * encoding.length * parts() * int64_t{sizeof(Part)}};
      staged = start_span<kThreads>(input, keys + (start_ - before) * parts(), count * parts(),
                                    dynamic_shared());
      if (encoding.where && thread_index() == 0) prefetch_span(encoding.where + start_, span.keys);
    }
    offset_ = reinterpret_cast<std::byte*>(staged + before * parts()) - dynamic_shared();
    finish_spans();
  }

  JB_DEVICE bool is_valid(int position, int column) const {
    return places_ ? column < kept_ : !encoding_.where || encoding_.where[start_ + position];
  }

  JB_DEVICE bool equals_previous(int position) const {
    using Word = std::conditional_t<sizeof(Part) == 8, uint64_t, uint32_t>;
    const Part *own = key(position), *previous = key(position - 1);
    const KeyOrder order = encoding_.key_order();
    bool is_equal = true;
    JB_NO_UNROLL
    for (int i = 0; i < parts() && is_equal; ++i)
      is_equal = order.are_equal<Word>(own[i], previous[i]);
    return is_equal;
  }

  JB_DEVICE int place(int position, int column) const {
    return places_ ? __ldg(places_ + start_ + position) : column;
  }

  template <class>
  JB_DEVICE Part part(int position, int number) const {
    return key(position)[number];
  }

  JB_DEVICE void set_inverse(int position, int slot) const {
    encoding_.inverse[scatters_inverse_ ? row_start_ + place(position, 0) : start_ + position] =
        slot;
  }

 private:
  JB_DEVICE int parts() const { return encoding_.parts; }

  JB_DEVICE const Part* key(int position) const {
    return reinterpret_cast<const Part*>(dynamic_shared() + offset_) + position * parts();
  }

  // Rows that have an order are long, so a span lies within one.
  JB_DEVICE void gather(const Part* row, const int32_t* places, int count, Part* staged) const {
    constexpr int kBatch = 8;
    const int elements = count * parts();
    JB_NO_UNROLL
    for (int first = thread_index(); first < elements; first += kBatch * kThreads) {
      Part batch[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        uint32_t key = least(first + k * kThreads, elements - 1);
        const int part = encoding_.by_parts.take_digit(key);
        batch[k] = row[int64_t{places[key]} * parts() + part];
      }
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        if (first + k * kThreads < elements) staged[first + k * kThreads] = batch[k];
      }
    }
  }

  const Encoding& encoding_;
  const int32_t* places_;
  bool scatters_inverse_;
  int64_t row_start_, start_;
  int kept_, offset_;
};

template <class Part>
__global__ void __launch_bounds__(kThreads, 5)
    encode_elements(const __grid_constant__ Encoding encoding,
                    const __grid_constant__ KeyPlaces order, uint64_t* statuses,
                    Divider tiles_per_row, int rows_per_tile) {
  if (is_needless(order.verdict)) return;
  const uint32_t tile = tiles_per_row.divisor > 1 ? take_ticket(statuses) : blockIdx.x;
  uint32_t group = tile;
  const int predecessors = tiles_per_row.take_digit(group);
  KeySpan span = {int64_t{group} * rows_per_tile, 0, predecessors * kElementTileKeys};
  span.rows = static_cast<int>(least<int64_t>(encoding.rows - span.row, rows_per_tile));
  span.keys = least(span.rows * encoding.length - span.column, kElementTileKeys);

  const StagedSpan<Part> source(encoding, order, span);
  encode_span(encoding, span, source, [&](auto own_progress) {
    if (tiles_per_row.divisor == 1) return Progress{0, 0};
    __shared__ Progress earlier;
    if (thread_index() < kWarpSize) {
      uint64_t* status = statuses + 1 + tile;
      const Progress own = own_progress();
      if (thread_index() == 0 && predecessors > 0) publish(status, TileStatus::kOfTile, own);
      const Progress found = pass_on(status, predecessors, own);
      if (thread_index() == 0) earlier = found;
    }
    __syncthreads();
    return earlier;
  });
}

// A warp takes up to kPaddedSlots of a row.
constexpr int kPaddedSlots = 1024, kWarps = kThreads / kWarpSize;

__global__ void __launch_bounds__(kThreads)
    pad_slots(const __grid_constant__ Encoding encoding, Divider warps_per_row) {
  uint32_t row = blockIdx.x * kWarps + thread_index() / kWarpSize;
  const int begin = encoding.length + warps_per_row.take_digit(row) * kPaddedSlots;
  if (row >= encoding.rows) return;
  const int slots = least(encoding.size - begin, kPaddedSlots), lane = thread_index() % kWarpSize;
  const int64_t first = int64_t{row} * encoding.size + begin;
  for (int i = lane; i < slots; i += kWarpSize) {
    encoding.counts[first + i] = 0;
    if (encoding.index) encoding.index[first + i] = encoding.length;
  }
  visit_width<8>(encoding.key_bytes(), [&]<class Part>(Part) {
    Part* values = reinterpret_cast<Part*>(encoding.values) + first * encoding.parts;
    const Part fill = load<Part>(encoding.fill.of_row(row));
    for (int i = lane; i < slots * encoding.parts; i += kWarpSize) values[i] = fill;
  });
}

}  // namespace

void launch_encode_elements(const Encoding& encoding, const KeyPlaces& order, uint64_t* statuses,
                            const Stream& stream) {
  launch_pad_slots(encoding, stream);

  const int64_t tiles_per_row = element_tiles_per_row(encoding);
  const int rows_per_tile = most(kElementTileKeys / most(encoding.length, 1), 1);
  if (tiles_per_row > 1) stream.clear(statuses, element_status_bytes(encoding));
  visit_width<8>(encoding.key_bytes(), [&]<class Part>(Part) {
    stream.launch<encode_elements<Part>, kThreads>(
        ceil_div(encoding.rows, rows_per_tile) * tiles_per_row,
        staged_bytes(encoding.parts * sizeof(Part)), encoding, order, statuses,
        Divider(tiles_per_row), rows_per_tile);
  });
}

void launch_pad_slots(const Encoding& encoding, const Stream& stream) {
  const int64_t warps_per_row =
      ceil_div<int64_t>(most(encoding.size - encoding.length, 0), kPaddedSlots);
  stream.launch<pad_slots, kThreads>(
      ceil_div<int64_t>(check_block_count(encoding.rows * warps_per_row), kWarps), 0, encoding,
      Divider(warps_per_row));
}

}  // namespace baracuda::cuda
