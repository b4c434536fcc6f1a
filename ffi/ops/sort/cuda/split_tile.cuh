// A block's tile in a `Split`.

#pragma once

#include "cuda/counting_sort.cuh"
#include "cuda/own_keys.cuh"
#include "ops/sort/group.h"

namespace baracuda::cuda {

struct SplitTile {
  // An entry has a key's position in the tile below its bin.
  static constexpr int kBinShift = kMaxSplitTileBits;

  uint32_t row;
  // In the row.
  int number, column, count;

  JB_DEVICE SplitTile(const GroupPlan& plan, uint32_t block) : row(block) {
    number = plan.split.tiles_per_row.take_digit(row);
    column = number << plan.split.tile_bits;
    count = least(plan.keys.length - column, 1 << plan.split.tile_bits);
  }

  JB_DEVICE int64_t row_start(const GroupPlan& plan) const {
    return int64_t{row} * plan.keys.length;
  }

  JB_DEVICE void write_count(const GroupPlan& plan, uint32_t bin, uint32_t total) const {
    if (number == 0 && bin < plan.keys.limit)
      plan.groups.counts[int64_t{row} * plan.groups.num_groups + bin] = total;
  }

  template <int kThreads, int kEach>
  JB_DEVICE void load_entries(const GroupPlan& plan, const CountingSort<kThreads, kEach>& sort,
                              uint32_t (&entries)[kEach]) const {
    OwnKeys<kEach>(row_start(plan) + column, sort.position(0), sort.end_of_warp(), kWarpSize)
        .load(plan.keys.data, plan.keys.width, entries);
    sort.for_each_step([&](int i) {
      entries[i] = (least(entries[i], plan.keys.limit) << kBinShift) + sort.position(i);
    });
  }

  JB_DEVICE uint32_t place(uint32_t entry) const { return column + entry % (1 << kBinShift); }
};

}  // namespace baracuda::cuda
