// The last step of a split that has its offsets only once its entries are placed.

#pragma once

#include "cuda/counting_sort.cuh"
#include "ops/sort/group.h"

namespace baracuda::cuda {

// Finishes the sort into a row's order, and its inverse if that is wanted.
template <int kThreads, int kEach, class PlaceOf>
JB_DEVICE void write_order(const CountingSort<kThreads, kEach>& sort, const uint32_t* offsets,
                           const Groups& groups, int64_t row_start, PlaceOf place_of) {
  int32_t* const order = pinned(groups.order + row_start);
  const auto write = [&](auto also) {
    sort.finish([&](uint32_t entry, uint32_t slot) {
      const uint32_t to = offsets[sort.bin_of(entry)] + slot;
      order[to] = place_of(entry);
      also(place_of(entry), to);
    });
  };
  if (!groups.inverse) return write([](uint32_t, uint32_t) {});
  int32_t* const inverse = pinned(groups.inverse + row_start);
  write([&](uint32_t place, uint32_t to) { inverse[place] = to; });
}

}  // namespace baracuda::cuda
