// The gradient of `compress` on CUDA. The work follows the full row: a kept slice's rank among the
// tile's bits gives its slot.

#include "ops/select/cuda/part_writer.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kSelectThreads;

template <class Unit>
__global__ void __launch_bounds__(kThreads, 6)
    restore_chained_tiles(const __grid_constant__ RestorePlan plan) {
  const ChainedTile tile = ChainedTile::take(plan);
  const TileMask mask(plan, plan.mask_of(tile.row) + tile.column, tile.slices);
  const int before = least(tile.exchange_counts(plan, mask.count(), [] {}), plan.size);

  const auto slot_of = [&](int position) {
    const int slot = mask.kept_before(position);
    return mask.keeps(position) && slot < plan.size - before ? slot : kNoSlice;
  };
  PartWriter<Unit>(plan, tile.part)
      .copy(int64_t{tile.row} * plan.length + tile.column, tile.slices,
            int64_t{tile.row} * plan.size + before, {}, slot_of);
}

template <class Unit>
__global__ void __launch_bounds__(kThreads, 6)
    restore_packed_rows(const __grid_constant__ RestorePlan plan) {
  const PackedTile tile(plan);
  const auto slot_of = [&](uint32_t row) {
    const int column = plan.by_length.take_digit(row);
    const int position = tile.mask_row(row) * plan.length + column;
    const int slot = tile.mask.kept_before(position) - tile.first_kept(row);
    return tile.mask.keeps(position) && slot < plan.size ? int(row) * plan.size + slot : kNoSlice;
  };
  PartWriter<Unit>(plan, 0).copy(tile.first_row * plan.length, tile.rows * plan.length,
                                 tile.first_row * plan.size, {}, slot_of);
}

}  // namespace

void run(const RestorePlan& plan, const Stream& stream) {
  visit_width(plan.unit, [&]<class Unit>(Unit) {
    switch (plan.kernel) {
      case RestorePlan::Kernel::kChainedTiles:
        clear_statuses(plan, stream);
        return stream.launch<restore_chained_tiles<Unit>, kThreads>(plan.num_tiles, 0, plan);
      case RestorePlan::Kernel::kPackedRows:
        return stream.launch<restore_packed_rows<Unit>, kThreads>(plan.num_tiles, 0, plan);
      default:
        no_such_kernel();
    }
  });
}

}  // namespace baracuda::cuda
