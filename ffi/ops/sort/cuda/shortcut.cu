// A *shortcut* for a few rows of wide keys, whose passes would mostly wait.
//
// If the highest digit in which a row's keys differ spreads them well, only its pass runs. A block
// then sorts each of its bins: into *cells* by the next bits, and the few keys of a cell by
// comparing all pairs. A bin with a crowded cell takes the network.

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
  // Sorting the bins can cost as much as two passes.
  constexpr int kFewPasses = 3;
  Passes::RowState& row = passes.rows[blockIdx.x];
  const uint32_t needed = row.needed;
  if (__popc(needed) <= kFewPasses) return;
  const int highest = 31 - __clz(needed);
  const uint32_t keys = totals_of(passes, blockIdx.x, highest)[thread_index()];
  if (__syncthreads_or(keys > Passes::kMaxShortcutBin) || thread_index() > 0) return;
  row.needed = 1u << highest;
  row.cut_short = needed - row.needed;
}

// A key's digits, and its position in the bin, which keeps the sort stable.
struct Item {
  uint32_t high, low, position;

  JB_DEVICE uint64_t digits() const { return uint64_t{high} << 32 | low; }

  JB_DEVICE bool operator<(const Item& other) const {
    return (digits() < other.digits()) |
           ((digits() == other.digits()) & (position < other.position));
  }
};

// Finds the order of a bin's keys. The whole block has to call each function.
class BinSorter {
 public:
  static constexpr int kSharedBytes = kThreads * kEach * (sizeof(Item) + sizeof(uint16_t));

  // For keys of so many digits, which are at least two.
  JB_DEVICE BinSorter(int count, int num_digits)
      : count_(count), cell_shift_(num_digits * kDigitBits - kCellBits) {}

  // Returns the position from which each slot takes its key. It ends with a barrier.
  JB_DEVICE const uint16_t* sort(const uint64_t (&digits)[kEach]) const {
    fill_cells(digits) ? run_network() : compare_pairs();
    __syncthreads();
    return sources();
  }

 private:
  static constexpr int kCellBits = 11, kCells = 1 << kCellBits, kOwnCells = kCells / kThreads;
  static constexpr int kCrowded = 96;

  JB_DEVICE static Item* items() { return reinterpret_cast<Item*>(dynamic_shared()); }
  JB_DEVICE static uint16_t* sources() {
    return reinterpret_cast<uint16_t*>(items() + kThreads * kEach);
  }
  // Once they are filled, each cell's entry is its start, and the next one its end.
  JB_DEVICE static uint32_t* cells() {
    __shared__ uint32_t cells[kCells + 1];
    return cells;
  }
  JB_DEVICE uint32_t* cell_of(uint64_t digits) const {
    return cells() + uint32_t(digits >> cell_shift_) % kCells;
  }

  // Sorts the items by cell, and returns whether any is crowded.
  JB_DEVICE bool fill_cells(const uint64_t (&digits)[kEach]) const {
    const auto for_each_key = [&](auto use) {
      JB_UNROLL
      for (int i = 0; i < kEach; ++i) {
        if (const uint32_t position = thread_index() + i * kThreads; position < count_)
          use(Item{uint32_t(digits[i] >> 32), uint32_t(digits[i]), position});
      }
    };
    uint32_t* const own = cells() + thread_index() * kOwnCells;
    JB_UNROLL
    for (int i = 0; i < kOwnCells; ++i) own[i] = 0;
    if (thread_index() == 0) cells()[kCells] = count_;
    __syncthreads();
    for_each_key([&](Item item) { atomicAdd(cell_of(item.digits()), 1); });
    __syncthreads();

    uint32_t total = 0, largest = 0;
    JB_UNROLL
    for (int i = 0; i < kOwnCells; ++i) total += own[i], largest = most(largest, own[i]);
    uint32_t end = scan_sum<kThreads>(total).before;
    JB_UNROLL
    for (int i = 0; i < kOwnCells; ++i) own[i] = end += own[i];
    __syncthreads();
    for_each_key([&](Item item) { items()[atomicSub(cell_of(item.digits()), 1) - 1] = item; });
    return __syncthreads_or(largest > kCrowded);
  }

  JB_DEVICE void compare_pairs() const {
    JB_NO_UNROLL
    for (int i = thread_index(); i < count_; i += kThreads) {
      const Item item = items()[i];
      const uint32_t* const cell = cell_of(item.digits());
      uint32_t slot = cell[0];
#pragma unroll 4
      for (uint32_t other = cell[0]; other < cell[1]; ++other) slot += items()[other] < item;
      sources()[slot] = item.position;
    }
  }

  JB_DEVICE void run_network() const {
    const int length = 1 << (32 - __clz(count_ - 1)), first = thread_index() * kEach;
    Item own[kEach];
    JB_UNROLL
    for (int i = 0; i < kEach; ++i)
      own[i] = first + i < count_ ? items()[first + i] : Item{~0u, ~0u, ~0u};
    const bool has_items = __any_sync(kAllLanes, first < length);
    Network<kThreads, Item>{thread_index(), has_items, items()}.sort(own, length);
    JB_UNROLL
    for (int i = 0; i < kEach; ++i) sources()[first + i] = own[i].position;
  }

  const int count_, cell_shift_;
};

__global__ void __launch_bounds__(kThreads, 2)
    sort_bins(const __grid_constant__ SortKeys keys, const __grid_constant__ Passes passes) {
  const uint32_t row = blockIdx.x / kBins, bin = blockIdx.x % kBins;
  const uint32_t cut_short = passes.rows[row].cut_short;
  if (!cut_short) return;
  const uint32_t* const totals = totals_of(passes, row, __ffs(passes.rows[row].needed) - 1);
  const int count = totals[bin];
  const int64_t start = int64_t{row} * keys.length +
                        scan_sum<kThreads>(thread_index() < bin ? totals[thread_index()] : 0).total;
  if (count < 2) return;
  uint64_t* const words = reinterpret_cast<uint64_t*>(passes.words[0]) + start;
  int32_t* const places = passes.places[0] + (passes.gives_places ? start : 0);

  const OwnKeys<kEach> own_keys(0, thread_index(), count, kThreads);
  uint64_t own_words[kEach], digits[kEach] = {};
  own_keys.load(words, own_words);
  to_ordinals(keys.order, own_words);
  JB_NO_UNROLL
  for (int pass = passes.count - 1; pass >= 0; --pass) {
    if (!(cut_short >> pass & 1)) continue;
    JB_UNROLL
    for (int i = 0; i < kEach; ++i)
      digits[i] = digits[i] << kDigitBits | digit_of(own_words[i], passes.digits[pass]);
  }
  const uint16_t* const sources = BinSorter(count, __popc(cut_short)).sort(digits);

  int32_t own_places[kEach];
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i >= own_keys.count) break;
    const int source = sources[thread_index() + i * kThreads];
    own_words[i] = words[source];
    if (passes.gives_places) own_places[i] = places[source];
  }
  __syncthreads();
  JB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (i >= own_keys.count) break;
    words[thread_index() + i * kThreads] = own_words[i];
    if (passes.gives_places) places[thread_index() + i * kThreads] = own_places[i];
  }
}

}  // namespace

void launch_shortcut_choice(const SortKeys& keys, const Passes& passes, const Stream& stream) {
  stream.launch<choose_shortcut, kBins>(keys.rows, 0, passes);
}

void launch_shortcut(const SortKeys& keys, const Passes& passes, const Stream& stream) {
  stream.launch<sort_bins, kThreads>(keys.rows * kBins, BinSorter::kSharedBytes, keys, passes);
}

}  // namespace baracuda::cuda
