// Sorts each row of a packed tile, between its staging and the search for heads.
//
// The rows are filled up to a power of two and dealt out to the threads, 128 bytes of ordinals to
// each. At most three steps of the network then go through shared memory.

#pragma once

#include "cuda/run_heads.cuh"
#include "ops/sort/cuda/network.cuh"
#include "ops/sort/ordinals.h"

namespace baracuda::cuda {

template <class Key, bool kMasked>
class RowSorter {
  static constexpr int kThreads = kKeyTileThreads;
  using Item = Ordinal<Key>;
  static constexpr int kEach = kKeyTileBytes / kThreads / sizeof(Item);

 public:
  // Sorts the `rows` staged rows that start at position `begin`, and ends with a barrier.
  JB_DEVICE static void sort(const SortPlan& plan, int64_t first_row, int rows, int begin) {
    const auto place = [&](int i) { return staged_key((begin + i) * uint32_t{sizeof(Key)}); };
    Item items[kEach];
    visit_ordinals<Key>(plan, [&](auto ordinals) {
      for_each_item(plan, rows, [&](int i, bool is_key, int row_start, int column) {
        const int at = is_key ? row_start + column : 0;
        const Item item = ordinals.of(load<Key>(place(at)), column);
        if (kMasked) is_key &= mask()[uint32_t(begin + at) / 32] >> (begin + at) % 32u & 1;
        items[i] = is_key ? item : kLastOrdinal<Key>;
      });
    });

    // The keys are all in registers, so their tile is free.
    Network<kThreads, Item>{thread_index(), true, reinterpret_cast<Item*>(dynamic_shared())}.sort(
        items, 1 << plan.levels);

    __syncthreads();
    if (kMasked) sort_mask(plan.length, rows, begin);
    const Key* unsorted = reinterpret_cast<const Key*>(plan.keys) + first_row * plan.length;
    visit_ordinals<Key>(plan, [&](auto ordinals) {
      for_each_item(plan, rows, [&](int i, bool is_key, int row_start, int column) {
        if (is_key) store(place(row_start + column), ordinals.key(items[i], unsorted + row_start));
      });
    });
    __syncthreads();
  }

 private:
  JB_DEVICE static uint32_t* mask() {
    return reinterpret_cast<uint32_t*>(RunHeads<Key, true>::mask_bits());
  }

  // The masked keys have gone to the end of their rows, and this takes their bits there.
  JB_DEVICE static void sort_mask(int length, int rows, int begin) {
    const auto for_each_word = [](int first, int end, auto use) {
      JB_NO_UNROLL
      for (; first < end; first = (first | 31) + 1) {
        use(mask() + first / 32, __funnelshift_lc(~0u, 0, end - first) << first % 32);
      }
    };
    JB_NO_UNROLL
    for (int row = thread_index(); row < rows; row += kThreads) {
      const int first = begin + row * length;
      int kept = 0;
      for_each_word(first, first + length, [&](uint32_t* word, uint32_t own) {
        kept += __popc(atomicAnd(word, ~own) & own);
      });
      for_each_word(first, first + kept, [](uint32_t* word, uint32_t own) { atomicOr(word, own); });
    }
  }

  template <class Visit>
  JB_DEVICE static void for_each_item(const SortPlan& plan, int rows, Visit visit) {
    JB_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int item = thread_index() * kEach + i, row = item >> plan.levels;
      const int column = item & ((1 << plan.levels) - 1);
      visit(i, row < rows && column < plan.length, row * plan.length, column);
    }
  }
};

}  // namespace baracuda::cuda
