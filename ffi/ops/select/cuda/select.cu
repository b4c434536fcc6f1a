// `compress` and `true_indices` on CUDA, in one pass over the mask.
//
// A block turns its tile of the mask into bits, and lists the positions of the kept slices. From
// there on the work follows the slots, and a slice that is dropped is not read.
//
// A tile of a chain pads without knowing the row's total. Each dropped slice leaves one of the
// row's first `length` slots unused, so the tiles fill those from the back:
//
//   slices  | a . . b | . c d e |      tiles A and B
//   slots   | a b c d e B A A |

#include "cuda/destination.cuh"
#include "ops/select/cuda/part_writer.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kSelectThreads;

// A row's padding, over and over.
__device__ __noinline__ Vector padding_of(const SelectPlan& plan, int64_t row) {
  Vector padding = splat(plan.length);
  if (plan.gives_places) return padding;
  visit_width(plan.width, [&]<class T>(T) { padding = splat(load<T>(plan.fill.of_row(row))); });
  return padding;
}

template <class Unit>
JB_DEVICE void pad(const SelectPlan& plan, const PartWriter<Unit>& out, int64_t row, int begin,
                   int end) {
  if (begin >= end) return;
  const Vector padding = padding_of(plan, row);
  const bool is_whole = plan.num_parts.divisor == 1;
  JB_NO_UNROLL
  for (int slot = begin; slot < (is_whole ? begin + 1 : end); ++slot) {
    Unit* to = out.result(row * plan.size + slot);
    const Destination<kThreads> span(to, (is_whole ? end - begin : 1) * out.units() * sizeof(Unit));
    span.write_body([&](int) { return padding; });
    span.write_ends(
        [&](int at) { return std::byte(shift_down(padding, padding, at % kVectorBytes).word[0]); });
  }
}

template <class Unit, bool kPlaces>
__global__ void __launch_bounds__(kThreads, 6)
    select_chained_tiles(const __grid_constant__ SelectPlan plan) {
  if (blockIdx.x >= plan.num_tiles) {
    uint32_t row = blockIdx.x - plan.num_tiles;
    const int begin = plan.length + plan.padders_per_row.take_digit(row) * plan.padded_slots;
    const PartWriter<Unit> out(plan, plan.num_parts.take_digit(row));
    return pad(plan, out, row, begin, begin + least(plan.size - begin, plan.padded_slots));
  }
  const ChainedTile tile = ChainedTile::take(plan);
  const TileMask mask(plan, plan.mask_of(tile.row) + tile.column, tile.slices);
  const int before =
      tile.exchange_counts(plan, mask.count(), [&] { mask.list(0, plan.list_length); });
  if (thread_index() == 0 && tile.part == 0 && tile.column + tile.slices == plan.length) {
    plan.count[tile.row] = before + mask.count();
  }

  const PartWriter<Unit> out(plan, tile.part);
  const int kept = least(mask.count(), plan.size - before);
  for (int done = 0; done < kept; done += plan.list_length) {
    if (done > 0) {
      __syncthreads();
      mask.list(done, plan.list_length);
      __syncthreads();
    }
    const int64_t first = int64_t{tile.row} * plan.size + before + done;
    const int slots = least(kept - done, plan.list_length);
    if constexpr (kPlaces) {
      write_units(out.result(first), slots, [&](int i) { return tile.column + mask.listed(i); });
    } else {
      out.copy(first, slots, int64_t{tile.row} * plan.length + tile.column, {},
               [&](int i) { return mask.listed(i); });
    }
  }
  const int end = plan.length - (tile.column - before);
  pad(plan, out, tile.row, end - (tile.slices - mask.count()), least(end, plan.size));
}

// The end of the rows, from `first` on, whose slots the list can serve at once.
JB_DEVICE int end_of_round(const SelectPlan& plan, const PackedTile& tile, int first) {
  const int limit = tile.first_kept(first) + plan.list_length;
  const auto fits = [&](int row) {
    return least(tile.end_kept(row) - tile.first_kept(row), plan.size) + tile.first_kept(row) <=
           limit;
  };
  int low = first + 1, high = tile.rows;
  if (fits(high - 1)) return high;
  while (low < high) {
    const int middle = (low + high) / 2;
    fits(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

// The tile's slots are contiguous in the result, padding included. It takes more than one round
// only if some rows keep more slices than they have slots.
template <class Unit, bool kPlaces>
__global__ void __launch_bounds__(kThreads, 6)
    select_packed_rows(const __grid_constant__ SelectPlan plan) {
  const PartWriter<Unit> out(plan, 0);
  const int64_t first_row = int64_t{blockIdx.x} * plan.rows_per_tile;
  const auto padding_unit = [&](int row) {
    return bit_cast<VectorOf<Unit>>(padding_of(plan, first_row + row))[0];
  };
  const Unit first_padding = padding_unit(0);
  const PackedTile tile(plan);
  JB_NO_UNROLL
  for (int row = thread_index(); row < tile.rows; row += kThreads) {
    plan.count[first_row + row] = tile.end_kept(row) - tile.first_kept(row);
  }

  for (int begin = 0, end; begin < tile.rows; begin = end) {
    const int listed_from = tile.first_kept(begin);
    if (begin > 0) __syncthreads();
    tile.mask.list(listed_from, plan.list_length);
    end = end_of_round(plan, tile, begin);
    __syncthreads();
    // Takes a slot of the round to its row, and returns the column of its slice.
    const auto column_of = [&](uint32_t& row) {
      const int slot = plan.by_size.take_digit(row);
      row += begin;
      const int i = tile.first_kept(row) + slot;
      return i < tile.end_kept(row)
                 ? tile.mask.listed(i - listed_from) - tile.mask_row(row) * plan.length
                 : kNoSlice;
    };
    const int64_t first = (first_row + begin) * plan.size;
    if constexpr (kPlaces) {
      write_units(out.result(first), (end - begin) * plan.size,
                  [&](uint32_t slot) { return least<uint32_t>(column_of(slot), plan.length); });
    } else {
      out.copy(first, (end - begin) * plan.size, first_row * plan.length, first_padding,
               [&](uint32_t row) {
                 const int column = column_of(row);
                 return column == kNoSlice ? column : int(row) * plan.length + column;
               });
    }
  }

  // It is rare for the rows to have fill values of their own.
  if (kPlaces || plan.fill.row_stride == 0) return;
  __syncthreads();
  JB_NO_UNROLL
  for (int row = 1 + thread_index() / kWarpSize; row < tile.rows; row += kThreads / kWarpSize) {
    const Unit padding = padding_unit(row);
    Unit* to = out.result((first_row + row) * plan.size);
    const int kept = least(tile.end_kept(row) - tile.first_kept(row), plan.size);
    JB_NO_UNROLL
    for (int i = kept * out.units() + thread_index() % kWarpSize; i < plan.size * out.units();
         i += kWarpSize) {
      to[i] = padding;
    }
  }
}

template <class Unit, bool kPlaces>
void launch(const SelectPlan& plan, const Stream& stream) {
  const int shared_bytes = TileMask::list_bytes(plan.list_length);
  switch (plan.kernel) {
    case SelectPlan::Kernel::kChainedTiles:
      clear_statuses(plan, stream);
      return stream.launch<select_chained_tiles<Unit, kPlaces>, kThreads>(
          int64_t{plan.num_tiles} + plan.num_padders, shared_bytes, plan);
    case SelectPlan::Kernel::kPackedRows:
      return stream.launch<select_packed_rows<Unit, kPlaces>, kThreads>(plan.num_tiles,
                                                                        shared_bytes, plan);
    default:
      no_such_kernel();
  }
}

}  // namespace

void run(const SelectPlan& plan, const Stream& stream) {
  if (plan.gives_places) return launch<uint32_t, true>(plan, stream);
  visit_width(plan.unit, [&]<class Unit>(Unit) { launch<Unit, false>(plan, stream); });
}

}  // namespace baracuda::cuda
