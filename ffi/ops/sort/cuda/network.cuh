// A bitonic network on the items of several threads.
//
// Most of its steps stay within a thread's registers, and nearly all others are shuffles. CUB's
// block sorts take a whole tile as one sequence, so they would have to sort by row as well.

#pragma once

#include "cuda/vectors.cuh"
#include "ops/sort/bitonic.h"

namespace baracuda::cuda {

template <int kThreads, class Item>
struct Network {
  // The threads' items follow each other in the order of this number, which has to keep their
  // lanes.
  int thread;
  // A warp that has no items only joins the barriers.
  bool has_items;
  // Room for all the block's items. It is used between barriers, where a stretch spans warps.
  Item* exchange;

  // Sorts each stretch of `length` items, which is a power of two.
  template <int kEach>
  JB_DEVICE void sort(Item (&items)[kEach], int length) const {
    if (has_items) sort_stretches(items, length);
    const int nearest = has_items ? 1 : kWarpSize;
    JB_NO_UNROLL
    for (int threads = 2 * nearest; threads * kEach <= length; threads *= 2) {
      order_across</*kMirrors=*/true>(items, threads / 2);
      JB_NO_UNROLL
      for (int distance = threads / 4; distance >= nearest; distance /= 2) {
        order_across</*kMirrors=*/false>(items, distance);
      }
      if (has_items) finish_level<kEach / 2>(items);
    }
  }

  // One step between the two halves of each group of `2 * distance` threads.
  template <bool kMirrors, int kEach>
  JB_DEVICE void order_across(Item (&items)[kEach], int distance) const {
    const int mask = kMirrors ? 2 * distance - 1 : distance;
    const bool is_upper = thread & distance;
    const auto order_with = [&](auto theirs) {
      JB_UNROLL
      for (int i = 0; i < kEach / 2; ++i) {
        const int k = kEach - 1 - i;
        const Item for_i = theirs(kMirrors ? k : i), for_k = theirs(kMirrors ? i : k);
        items[i] = (for_i < items[i]) != is_upper ? for_i : items[i];
        items[k] = (for_k < items[k]) != is_upper ? for_k : items[k];
      }
    };
    if (distance < kWarpSize) {
      return order_with([&](int i) { return shuffle_xor(items[i], mask); });
    }
    __syncthreads();
    if (has_items) {
      JB_UNROLL
      for (int i = 0; i < kEach; ++i) exchange[i * kThreads + thread] = items[i];
    }
    __syncthreads();
    if (has_items) order_with([&](int i) { return exchange[i * kThreads + (thread ^ mask)]; });
  }
};

}  // namespace baracuda::cuda
