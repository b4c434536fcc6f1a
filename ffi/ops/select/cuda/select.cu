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
  const auto first_slice = [&](const ChainedTile& tile) {
    return int64_t{tile.row} * plan.length + tile.column;
  };
  const ChainedTile tile = ChainedTile::take(plan, [&](const ChainedTile& next) {
    if (kPlaces || !plan.prefetches) return;
    prefetch_span(plan.source + first_slice(next) * plan.slice_bytes,
                  next.slices * plan.slice_bytes);
  });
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
    const Unit* from = kPlaces ? nullptr : out.source(first_slice(tile));
    out.write(int64_t{tile.row} * plan.size + before + done, least(kept - done, plan.list_length),
              [&](int i, int unit) -> Unit {
                if constexpr (kPlaces)
                  return tile.column + mask.listed(i);
                else
                  return from[mask.listed(i) * out.pitch() + unit];
              });
  }
  const int end = plan.length - (tile.column - before);
  pad(plan, out, tile.row, end - (tile.slices - mask.count()), least(end, plan.size));
}

// The tile's slots are contiguous in the result, padding included.
template <class Unit, bool kPlaces>
__global__ void __launch_bounds__(kThreads, 6)
    select_packed_rows(const __grid_constant__ SelectPlan plan) {
  const PartWriter<Unit> out(plan, 0);
  const int64_t first_row = int64_t{blockIdx.x} * plan.rows_per_tile;
  const Unit* from = kPlaces ? nullptr : out.source(first_row * plan.length);
  if (!kPlaces && plan.prefetches && thread_index() == 0) {
    prefetch_span(from, least<int64_t>(plan.rows - first_row, plan.rows_per_tile) * plan.length *
                            plan.slice_bytes);
  }
  const auto padding_unit = [&](int row) {
    return bit_cast<VectorOf<Unit>>(padding_of(plan, first_row + row))[0];
  };
  const Unit first_padding = padding_unit(0);

  const PackedTile tile(plan);
  tile.mask.list(0, plan.list_length);
  JB_NO_UNROLL
  for (int row = thread_index(); row < tile.rows; row += kThreads) {
    plan.count[first_row + row] = tile.end_kept(row) - tile.first_kept(row);
  }
  __syncthreads();

  out.write(first_row * plan.size, tile.rows * plan.size, [&](uint32_t row, int unit) -> Unit {
    const int slot = plan.by_size.take_digit(row), i = tile.first_kept(row) + slot;
    if (i >= tile.end_kept(row)) return first_padding;
    const int column = tile.mask.listed(i) - tile.mask_row(row) * plan.length;
    if constexpr (kPlaces)
      return column;
    else
      return from[(row * plan.length + column) * out.pitch() + unit];
  });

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
