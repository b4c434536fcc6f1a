// The inverse and the index of short rows that were sorted without their places.
//
// A block copies the distinct values of some rows to shared memory, and finds each key among its
// row's by bisection. That costs less than carrying the places through the sort.

#include "ops/sort/cuda/keys.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kEach = kMaxShortSort / kThreads;

// An entry of padding after every 32 keeps a bisection's probes on different banks.
JB_INLINE constexpr int padded(uint32_t entry) { return entry + entry / 32; }
JB_DEVICE int unpadded(uint32_t entry) { return entry - entry / 33; }

// Each row has 2^`levels` entries. Those beyond its values have the last ordinal.
template <class Word>
__global__ void __launch_bounds__(kThreads, sizeof(Word) == 4 ? 4 : 3)
    find_slots(const __grid_constant__ SortKeys keys, const __grid_constant__ Encoding encoding,
               int levels, int rows_per_tile) {
  const int64_t first_row = int64_t{blockIdx.x} * rows_per_tile;
  const int rows = static_cast<int>(least<int64_t>(keys.rows - first_row, rows_per_tile));
  const int size = encoding.size, row_entries = 1 << levels;
  Word* const values = reinterpret_cast<Word*>(dynamic_shared());
  int* const firsts = reinterpret_cast<int*>(values + padded(rows_per_tile << levels));

  const OwnSortKeys<kEach> own_keys(first_row * keys.length, thread_index(), rows * keys.length,
                                    kThreads);
  Word ordinals[kEach];
  own_keys.load(keys.data, keys.width, ordinals);
  visit_width<8>(keys.width, [&]<class Key>(Key) {
#pragma unroll 4
    for (int i = thread_index(); i < rows << levels; i += kThreads) {
      const int slot = i & (row_entries - 1);
      const int64_t at = (first_row + (i >> levels)) * size + slot;
      const Word value = slot < size ? reinterpret_cast<const Key*>(encoding.values)[at] : 0;
      const bool is_run = slot < least(encoding.num_runs[first_row + (i >> levels)], size);
      values[padded(i)] = is_run ? keys.order.ordinal(value) : ~Word{0};
      if (encoding.index) firsts[padded(i)] = keys.length;
    }
  });
  const uint32_t left_out = own_keys.left_out(keys, ordinals);
  to_ordinals(keys.order, ordinals);
  __syncthreads();

  // An entry is a multiple of twice the step, so the two can be padded apart.
  int found[kEach];
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    const int row = encoding.by_length.divide(thread_index() + i * kThreads);
    found[i] = padded(least(row, rows - 1) << levels);
  }
  JB_NO_UNROLL
  for (int step = row_entries / 2; step > 0; step /= 2) {
    JB_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (values[found[i] + padded(step - 1)] < ordinals[i]) found[i] += padded(step);
    }
  }
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i >= own_keys.count) break;
    const bool has_slot = values[found[i]] == ordinals[i] && !(left_out >> i & 1);
    const int entry = unpadded(found[i]), row = entry >> levels;
    if (encoding.inverse) {
      encoding.inverse[own_keys.number + i * kThreads] =
          has_slot ? entry & (row_entries - 1) : size;
    }
    if (encoding.index && has_slot)
      atomicMin(firsts + found[i], thread_index() + i * kThreads - row * keys.length);
  }

  if (!encoding.index) return;
  __syncthreads();
  for (int i = thread_index(); i < rows * size; i += kThreads) {
    uint32_t row = i;
    const int slot = encoding.by_size.take_digit(row);
    encoding.index[first_row * size + i] =
        slot < row_entries ? firsts[padded((row << levels) + slot)] : keys.length;
  }
}

}  // namespace

void launch_find_slots(const SortPlan& plan, const Stream& stream) {
  const int levels = std::bit_width(most(least(plan.size, plan.length), 1) - 1u);
  const auto launch = [&]<class Word>(Word) {
    // The block writes all of its rows' slots in the index, padding included.
    const int rows_per_tile =
        kMaxShortSort / std::max({plan.length, 1 << levels, least(plan.size, kMaxShortSort)});
    const int entry_bytes = sizeof(Word) + (plan.index ? sizeof(int) : 0);
    stream.launch<find_slots<Word>, kThreads>(
        ceil_div(plan.rows, rows_per_tile), padded(rows_per_tile << levels) * entry_bytes,
        plan.sort_keys(), static_cast<const Encoding&>(plan), levels, rows_per_tile);
  };
  plan.key_bytes() == 8 ? launch(uint64_t{}) : launch(uint32_t{});
}

}  // namespace baracuda::cuda
