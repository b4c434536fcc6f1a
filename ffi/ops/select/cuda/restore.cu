// The gradient of `compress` on CUDA. The work follows the full row: a kept slice's rank among the
// tile's bits gives its slot.

#include "ops/select/cuda/part_writer.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kSelectThreads;

template <class Unit>
__global__ void __launch_bounds__(kThreads, 6)
    restore_chained_tiles(const __grid_constant__ RestorePlan plan) {
  const ChainedTile tile = ChainedTile::take(plan, [](const ChainedTile&) {});
  const TileMask mask(plan, plan.mask_of(tile.row) + tile.column, tile.slices);
  const int before = least(tile.exchange_counts(plan, mask.count(), [] {}), plan.size);

  const PartWriter<Unit> out(plan, tile.part);
  const Unit* from = out.source(int64_t{tile.row} * plan.size + before);
  out.write(
      int64_t{tile.row} * plan.length + tile.column, tile.slices, [&](int position, int unit) {
        const int slot = mask.kept_before(position);
        return mask.keeps(position) && slot < plan.size - before ? from[slot * out.pitch() + unit]
                                                                 : Unit{};
      });
}

template <class Unit>
__global__ void __launch_bounds__(kThreads, 6)
    restore_packed_rows(const __grid_constant__ RestorePlan plan) {
  const PackedTile tile(plan);
  const PartWriter<Unit> out(plan, 0);
  const Unit* from = out.source(tile.first_row * plan.size);
  out.write(tile.first_row * plan.length, tile.rows * plan.length, [&](uint32_t row, int unit) {
    const int column = plan.by_length.take_digit(row);
    const int position = tile.mask_row(row) * plan.length + column;
    const int slot = tile.mask.kept_before(position) - tile.first_kept(row);
    if (!tile.mask.keeps(position) || slot >= plan.size) return Unit{};
    return from[(int64_t{row} * plan.size + slot) * out.pitch() + unit];
  });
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
