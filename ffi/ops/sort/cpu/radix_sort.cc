// The team splits the items into buckets by their most significant digit, and each bucket again,
// until the network can take it. A digit starts at the highest bit in which its bucket's items
// differ, so the bits in which they agree cost nothing.
//
// Passes from the least significant digit up are as fast on distinct keys, but half as fast on
// repeated ones: those become neighbours, and each then waits for the other's cursor.

#include "ops/sort/cpu/radix_sort.h"

#include <utility>

#include "cpu/prefetch.h"
#include "ops/sort/bitonic.h"
#include "ops/sort/cpu/sort_row.h"

namespace baracuda::cpu {
namespace {

// Each bucket is a stream of writes, and more of them miss the first-level cache and the TLB.
constexpr int kSplitBits = 8;
// Up to here the network is faster than one more split. It compares narrow items the faster.
template <class Item>
constexpr int kMaxNetworkItems = sizeof(Item) == 4 ? 1024 : 256;
// The network costs as much as for the next power of two, so small buckets are joined up to this.
template <class Item>
constexpr int kJoinedItems = sizeof(Item) == 4 ? 256 : 64;
// A split aims at buckets of 2^(this - 1) to 2^this items.
constexpr int kBucketLevels = 5;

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
    Item* slot = result + cursors[digit(item)]++;
    *slot = item;
    prefetch_next_line(slot);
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

// The number of bits up to the highest in which some items differ, which is `high` at most.
template <class Item>
int differing_bits(const Item* items, int count, int high, const Team& team) {
  // A few items usually settle it.
  constexpr int kProbed = 16;
  Item probed = 0;
  for (int i = 1; i < least(count, kProbed); ++i) probed |= items[i] ^ items[0];
  if (int(std::bit_width(probed)) == high) return high;

  Item of_tile[Team::kMaxTiles];
  team.split(count, [&](int tile, int begin, int end) {
    Item changed = 0;
    for (int i = begin; i < end; ++i) changed |= items[i] ^ items[0];
    of_tile[tile] = changed;
  });
  return std::bit_width(*std::max_element(of_tile, of_tile + team.tiles()));
}

// Moves the items to `buckets` and notes where each begins.
template <class Item>
[[gnu::noinline]] void split(const Item* items, Item* buckets, int count, DigitOf digit,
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
  team.split(count, [&](int tile, int begin, int end) {
    scatter(items + begin, end - begin, digit, bins[tile], buckets);
  });
}

// Joins neighbouring buckets that have up to `limit` items together. Returns how many are left.
int join_buckets(int* begins, int count, int limit) {
  int joined = 0;
  for (int bin = 1; bin < count; ++bin) {
    const bool is_full = begins[bin + 1] - begins[joined] > limit && begins[bin] > begins[joined];
    begins[joined + 1] = begins[bin];
    joined += is_full;
  }
  begins[joined + 1] = begins[count];
  return joined + 1;
}

// `result` is `items` or `spare`. The items differ in no bit from `high` on.
template <class Item>
void sort_into(Item* result, Item* items, Item* spare, int count, int low, int high,
               const Team& team) {
  if (high > low) high = differing_bits(items, count, high, team);
  // A split that takes all the bits needs no network after it.
  const int levels = std::bit_width(unsigned(count));
  const bool is_last = high - low <= least(kSplitBits, levels - 2);
  if (high <= low || (!is_last && count <= kMaxNetworkItems<Item>)) {
    if (high > low) sort_few(items, count);
    if (items != result) std::copy_n(items, count, result);
    return;
  }
  const int bits =
      is_last ? high - low : std::min({high - low, kSplitBits, levels - kBucketLevels});
  const DigitOf digit = {high - bits, bits};
  int begins[(1 << kSplitBits) + 1];
  split(items, spare, count, digit, team, begins);
  if (is_last && team.tiles() == 1) {
    if (spare != result) std::copy_n(spare, count, result);
    return;
  }
  const int buckets =
      is_last ? digit.bins() : join_buckets(begins, digit.bins(), kJoinedItems<Item>);
  const auto sort_bucket = [&](int bin, bool takes_large) {
    const int begin = begins[bin], size = begins[bin + 1] - begin;
    // One thread would still be at such a bucket when the others are done.
    const bool is_large = team.tiles() > 1 && size > count / (2 * team.tiles());
    if (size == 0 || is_large != takes_large) return;
    sort_into(result + begin, spare + begin, items + begin, size, low, is_last ? low : high,
              team.at_most(is_large ? Team::most_tiles(size) : 1));
  };
  team.for_each(buckets, [&](int bin) { sort_bucket(bin, false); });
  for (int bin = 0; team.tiles() > 1 && bin < buckets; ++bin) sort_bucket(bin, true);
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
