// `group_by` of short rows with few groups. A tile of whole rows has a bin for each group of each
// row, and one for the row's other keys, so a single counting sort gives all its results.

#include "cuda/counting_sort.cuh"
#include "cuda/own_keys.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kEach = kMaxShortSort / kThreads;
// An entry has the key's column below its bin.
constexpr int kColumnBits = std::countr_zero(unsigned{kMaxShortSort});
using Sort = CountingSort<kThreads, kEach>;

__global__ void __launch_bounds__(kThreads, 6)
    count_packed_rows(const __grid_constant__ SortKeys keys, const __grid_constant__ Groups groups,
                      int rows_per_tile, Divider by_length, Divider bins_per_row) {
  const int64_t first_row = int64_t{blockIdx.x} * rows_per_tile, start = first_row * keys.length;
  const int rows = static_cast<int>(least<int64_t>(keys.rows - first_row, rows_per_tile));
  const Sort sort(rows * keys.length, rows * bins_per_row.divisor, kColumnBits);
  uint32_t entries[kEach];
  OwnKeys<kEach>(start, sort.position(0), sort.end_of_warp(), kWarpSize)
      .load(keys.data, keys.width, entries);
  sort.for_each_step([&](int i) {
    uint32_t row = sort.position(i);
    const uint32_t column = by_length.take_digit(row);
    const uint32_t group = entries[i] < keys.limit ? entries[i] : groups.num_groups;
    entries[i] = ((row * bins_per_row.divisor + group) << kColumnBits) + column;
  });
  sort.count(entries, [&](uint32_t bin, uint32_t, uint32_t count) {
    const int group = bins_per_row.take_digit(bin);
    if (group < groups.num_groups)
      groups.counts[(first_row + bin) * groups.num_groups + group] = count;
  });

  const auto placed = [&](uint32_t entry, uint32_t slot) {
    const uint32_t row_start = by_length.divide(slot) * keys.length;
    groups.inverse[start + row_start + entry % kMaxShortSort] = slot - row_start;
  };
  sort.place(entries, groups.inverse, placed);
  __syncthreads();
  int32_t* const order = pinned(groups.order + start);
  sort.finish(groups.inverse, placed,
              [&](uint32_t entry, uint32_t slot) { order[slot] = entry % kMaxShortSort; });
}

}  // namespace

void launch_counted_rows(const GroupPlan& plan, const Stream& stream) {
  const int length = plan.keys.length, bins = plan.groups.num_groups + 1;
  const int rows = least(kMaxShortSort / length, GroupPlan::kMaxCountedBins / bins);
  stream.launch<count_packed_rows, kThreads>(
      ceil_div(plan.keys.rows, rows), Sort::shared_bytes(rows * length, rows * bins), plan.keys,
      plan.groups, rows, Divider(length), Divider(bins));
}

}  // namespace baracuda::cuda
