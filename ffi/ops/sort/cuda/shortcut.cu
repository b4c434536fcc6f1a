// A *shortcut* for a few rows of wide keys, whose passes would mostly wait.
//
// If the highest digit in which a row's keys differ spreads them well, only its pass runs. A block
// then sorts each of its bins with the network.

#include "cuda/scan.cuh"
#include "ops/sort/cuda/keys.cuh"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/network.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kBins = Passes::kShortcutBins, kDigitBits = std::countr_zero(unsigned{kBins});
constexpr int kThreads = 512, kEach = Passes::kMaxShortcutBin / kThreads;

JB_DEVICE const uint32_t* totals_of(const Passes& passes, uint32_t row, int pass) {
  return passes.totals + (row * passes.count + pass) * 2 * passes.bin_pairs;
}

__global__ void __launch_bounds__(kBins) choose_shortcut(const __grid_constant__ Passes passes) {
  // The network costs about as much as two passes.
  constexpr int kFewPasses = 3;
  Passes::RowState& row = passes.rows[blockIdx.x];
  const uint32_t needed = row.needed;
  if (__popc(needed) <= kFewPasses) return;
  const int highest = 31 - __clz(needed);
  const uint32_t keys = totals_of(passes, blockIdx.x, highest)[thread_index()];
  if (__syncthreads_or(keys > Passes::kMaxShortcutBin) || thread_index() > 0) return;
  row.needed = 1u << highest;
  row.takes_shortcut = true;
}

// A key's digits, and its position in the bin, which keeps the sort stable.
struct Item {
  uint32_t high, low, position;

  JB_DEVICE bool operator<(const Item& other) const {
    const uint64_t own = uint64_t{high} << 32 | low,
                   theirs = uint64_t{other.high} << 32 | other.low;
    return (own < theirs) | ((own == theirs) & (position < other.position));
  }
};

__global__ void __launch_bounds__(kThreads, 2)
    sort_bins(const __grid_constant__ SortKeys keys, const __grid_constant__ Passes passes) {
  const uint32_t row = blockIdx.x / kBins, bin = blockIdx.x % kBins;
  if (!passes.rows[row].takes_shortcut) return;
  const uint32_t* const totals = totals_of(passes, row, __ffs(passes.rows[row].needed) - 1);
  const int count = totals[bin];
  const uint32_t start =
      scan_sum<kThreads>(thread_index() < bin ? totals[thread_index()] : 0).total;
  if (count < 2) return;
  uint64_t* const words =
      reinterpret_cast<uint64_t*>(passes.words[0]) + (int64_t{row} * keys.length + start);
  int32_t* const places =
      passes.places[0] + (passes.gives_places ? int64_t{row} * keys.length + start : 0);

  const int length = most(1 << (32 - __clz(count - 1)), kEach), first = thread_index() * kEach;
  const bool has_items = __any_sync(kAllLanes, first < length);
  Item items[kEach];
  if (has_items) {
    uint64_t ordinals[kEach], digits[kEach] = {};
    OwnKeys<kEach>(0, first, count, 1).load(words, ordinals);
    to_ordinals(keys.order, ordinals);
    JB_NO_UNROLL
    for (int pass = passes.count - 1; pass >= 0; --pass) {
      JB_UNROLL
      for (int i = 0; i < kEach; ++i)
        digits[i] = digits[i] << kDigitBits | digit_of(ordinals[i], passes.digits[pass]);
    }
    JB_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (first + i >= count) digits[i] = ~uint64_t{0};
      items[i] = {uint32_t(digits[i] >> 32), uint32_t(digits[i]), uint32_t(first + i)};
    }
  }
  Network<kThreads, Item>{thread_index(), has_items, reinterpret_cast<Item*>(dynamic_shared())}
      .sort(items, length);

  uint64_t own_words[kEach];
  int32_t own_places[kEach];
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (first + i >= count) break;
    own_words[i] = words[items[i].position];
    if (passes.gives_places) own_places[i] = places[items[i].position];
  }
  __syncthreads();
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (first + i >= count) break;
    words[first + i] = own_words[i];
    if (passes.gives_places) places[first + i] = own_places[i];
  }
}

}  // namespace

void launch_shortcut_choice(const SortKeys& keys, const Passes& passes, const Stream& stream) {
  stream.launch<choose_shortcut, kBins>(keys.rows, 0, passes);
}

void launch_shortcut(const SortKeys& keys, const Passes& passes, const Stream& stream) {
  stream.launch<sort_bins, kThreads>(keys.rows * kBins, kThreads * kEach * sizeof(Item), keys,
                                     passes);
}

}  // namespace baracuda::cuda
