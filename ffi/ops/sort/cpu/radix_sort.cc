// The team splits the items into buckets by their most significant digit, until a bucket fits the
// cache. One thread then sorts it from the least significant digit up if that takes few passes, and
// otherwise splits it on until the network can take it. A digit in which all items agree moves
// nothing.

#include "ops/sort/cpu/radix_sort.h"

#include <utility>

#include "ops/sort/bitonic.h"
#include "ops/sort/cpu/sort_row.h"

namespace baracuda::cpu {
namespace {

// Each bucket is a stream of writes, and more of them miss the first-level cache and the TLB.
constexpr int kSplitBits = 8;
// With its spare, such a bucket stays in the second-level cache.
constexpr int64_t kCachedBytes = 256 * 1024;
constexpr int kMaxCachedBits = 11, kMaxCachedPasses = 3;
// Up to here, the network is faster than a pass for each digit.
constexpr int kMaxNetworkBytes = 1024;

struct DigitOf {
  int shift, bits;

  int bins() const { return 1 << bits; }
  template <class Item>
  size_t operator()(Item item) const {
    return item >> shift & (bins() - 1);
  }
};

template <class Item>
void tally(const Item* items, int count, DigitOf digit, uint32_t* bins) {
  std::fill_n(bins, digit.bins(), 0);
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) ++bins[digit(items[i])];
}

template <class Item>
void scatter(const Item* items, int count, DigitOf digit, uint32_t* cursors, Item* result) {
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    const Item item = items[i];
    result[cursors[digit(item)]++] = item;
  }
}

template <class Item>
void sort_few(Item* items, int count) {
  if (count > kMaxInsertedLength) return sort_by_network(items, count);
  for (int i = 1; i < count; ++i) {
    Item largest = items[i];
    for (int k = 0; k < i; ++k) order_pair(items[k], largest);
    items[i] = largest;
  }
}

// Returns the buffer in which the items end up.
template <class Item>
[[gnu::noinline]] Item* sort_upwards(Item* items, Item* spare, int count, int low, int high,
                                     int passes) {
  uint32_t bins[1 << kMaxCachedBits];
  for (; passes > 0; --passes) {
    const DigitOf digit = {low, ceil_div(high - low, passes)};
    low += digit.bits;
    tally(items, count, digit, bins);
    if (bins[digit(items[0])] == uint32_t(count)) continue;
    for (uint32_t bin = 0, end = digit.bins(), total = 0; bin < end; ++bin) {
      total += std::exchange(bins[bin], total);
    }
    scatter(items, count, digit, bins, spare);
    std::swap(items, spare);
  }
  return items;
}

// Moves the items to `buckets` and notes where each begins, unless all belong in one.
template <class Item>
[[gnu::noinline]] bool split(const Item* items, Item* buckets, int count, DigitOf digit,
                             const Team& team, int* begins) {
  uint32_t bins[Team::kMaxTiles][1 << kSplitBits];
  team.split(count, [&](int tile, int begin, int end) {
    tally(items + begin, end - begin, digit, bins[tile]);
  });
  uint32_t total = 0;
  for (int bin = 0; bin < digit.bins(); ++bin) {
    begins[bin] = total;
    for (int tile = 0; tile < team.tiles(); ++tile) total += std::exchange(bins[tile][bin], total);
  }
  begins[digit.bins()] = count;
  if (const size_t bin = digit(items[0]); begins[bin + 1] - begins[bin] == count) return false;
  team.split(count, [&](int tile, int begin, int end) {
    scatter(items + begin, end - begin, digit, bins[tile], buckets);
  });
  return true;
}

// `result` is `items` or `spare`.
template <class Item>
void sort_into(Item* result, Item* items, Item* spare, int count, int low, int high,
               const Team& team) {
  const int64_t bytes = count * int64_t{sizeof(Item)};
  const int levels = std::bit_width(unsigned(count));
  // A digit has fewer bins than there are items.
  const int passes = ceil_div(high - low, std::clamp(levels - 2, 1, kMaxCachedBits));
  if (bytes <= kMaxNetworkBytes) {
    if (passes > 0) sort_few(items, count);
  } else if (passes == 0 || (bytes <= kCachedBytes && passes <= kMaxCachedPasses)) {
    items = sort_upwards(items, spare, count, low, high, passes);
  } else {
    // Buckets of 32 to 64 items suit the network.
    const int bits = std::min({high - low, kSplitBits, levels - 6});
    const DigitOf digit = {high - bits, bits};
    int begins[(1 << kSplitBits) + 1];
    if (!split(items, spare, count, digit, team, begins)) {
      return sort_into(result, items, spare, count, low, digit.shift, team);
    }
    const auto sort_bucket = [&](int bin, bool takes_large) {
      const int begin = begins[bin], size = begins[bin + 1] - begin;
      // One thread would still be at such a bucket when the others are done.
      const bool is_large = team.tiles() > 1 && size > count / (2 * team.tiles());
      if (size == 0 || is_large != takes_large) return;
      sort_into(result + begin, spare + begin, items + begin, size, low, digit.shift,
                team.at_most(is_large ? Team::most_tiles(size) : 1));
    };
    team.for_each(digit.bins(), [&](int bin) { sort_bucket(bin, false); });
    for (int bin = 0; team.tiles() > 1 && bin < digit.bins(); ++bin) sort_bucket(bin, true);
    return;
  }
  if (items != result) memcpy(result, items, bytes);
}

}  // namespace

template <class Item>
void sort_items(Item* items, Item* spare, int count, int low, int high, const Team& team) {
  if (count <= kMaxInsertedLength) return sort_few(items, count);
  sort_into(items, items, spare, count, low, high, team);
}

template void sort_items(uint32_t*, uint32_t*, int, int, int, const Team&);
template void sort_items(uint64_t*, uint64_t*, int, int, int, const Team&);

}  // namespace baracuda::cpu
