// Counts the digits of all the passes over long rows, and finds the passes that each row needs.

#pragma once

#include "ops/sort/cuda/keys.cuh"

namespace baracuda::cuda {

template <class Word, int kKeys>
__global__ void __launch_bounds__(Passes::kThreads, sizeof(Word) == 4 ? 3 : 2)
    tally_digits(const __grid_constant__ SortKeys keys, const __grid_constant__ Passes passes) {
  constexpr int kThreads = Passes::kThreads, kTileKeys = kThreads * kKeys;
  if (is_needless(keys.verdict)) return;
  uint32_t* tallies = reinterpret_cast<uint32_t*>(dynamic_shared());
  const int bins = 2 * passes.bin_pairs, part_passes = passes.count / keys.parts;
  JB_NO_UNROLL
  for (int i = thread_index(); i < passes.count * bins; i += kThreads) tallies[i] = 0;
  __syncthreads();

  uint32_t row = blockIdx.x, needed = 0, total_left_out = 0;
  const int own = passes.tallies_per_row.take_digit(row);
  const int64_t row_start = int64_t{row} * keys.length;
  // Backwards, so that the cache is left with the keys that the first pass needs first.
  JB_NO_UNROLL
  for (int tile = (keys.length - 1) / kTileKeys - own; tile >= 0;
       tile -= passes.tallies_per_row.divisor) {
    const OwnSortKeys<kKeys> own_keys(row_start + tile * kTileKeys, thread_index(),
                                      keys.length - tile * kTileKeys, kThreads);
    uint32_t skipped = 0;
    JB_NO_UNROLL
    for (int first = 0; first < passes.count; first += part_passes) {
      Word words[kKeys], sample[1];
      own_keys.load_part(keys, passes.digits[first].part, words);
      OwnSortKeys<1>(row_start, 0, 1, 1).load_part(keys, passes.digits[first].part, sample);
      if (first == 0) {
        skipped = own_keys.left_out(keys, words);
        total_left_out += __popc(skipped & ~own_keys.missing());
      }
      to_ordinals(keys.order, words);
      to_ordinals(keys.order, sample);
      Word differs = 0;
      const bool skips = __any_sync(kAllLanes, skipped << (32 - kKeys));
      const auto for_each_word = [&](auto use) {
        if (skips) {
          JB_UNROLL
          for (int i = 0; i < kKeys; ++i) {
            if (!(skipped >> i & 1)) use(words[i]);
          }
        } else {
          JB_UNROLL
          for (Word word : words) use(word);
        }
      };
      for_each_word([&](Word word) { differs |= word ^ sample[0]; });
      JB_NO_UNROLL
      for (int pass = first; pass < first + part_passes; ++pass) {
        const Digit digit = passes.digits[pass];
        uint32_t* tally = tallies + pass * bins;
        if (!__any_sync(kAllLanes, digit_of(differs, digit))) {
          const int same = __reduce_add_sync(kAllLanes, __popc(~skipped));
          if (thread_index() % kWarpSize == 0) atomicAdd(tally + digit_of(sample[0], digit), same);
          continue;
        }
        needed |= 1u << pass;
        for_each_word([&](Word word) { atomicAdd(tally + digit_of(word, digit), 1); });
      }
    }
  }

  __shared__ Passes::RowState found;
  if (thread_index() == 0) found.needed = found.left_out = 0;
  __syncthreads();
  total_left_out = __reduce_add_sync(kAllLanes, total_left_out);
  if (thread_index() % kWarpSize == 0) {
    atomicOr(&found.needed, needed);
    atomicAdd(&found.left_out, total_left_out);
  }
  uint32_t* totals = passes.totals + int64_t{row} * passes.count * bins;
  JB_NO_UNROLL
  for (int i = thread_index(); i < passes.count * bins; i += kThreads) {
    if (tallies[i]) atomicAdd(totals + i, tallies[i]);
  }
  __syncthreads();
  if (thread_index() > 0) return;
  atomicOr(&passes.rows[row].needed, found.needed);
  atomicAdd(&passes.rows[row].left_out, found.left_out);
}

}  // namespace baracuda::cuda
