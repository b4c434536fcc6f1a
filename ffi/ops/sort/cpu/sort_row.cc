// A bitonic network on vectors, which has no branch to mispredict.
//
// Each lane holds a consecutive part of the row. So all steps but the few that join those parts
// order whole vectors, and need no shuffle.

#include "ops/sort/cpu/sort_row.h"

#include <utility>

#include "ops/sort/bitonic.h"
#include "ops/sort/ordinals.h"

namespace baracuda::cpu {
namespace {

#ifdef __AVX2__
constexpr int kRegisterBytes = 32;
#else
constexpr int kRegisterBytes = 16;
#endif

template <class Item>
class Network {
 public:
  static constexpr int kLanes = kRegisterBytes / sizeof(Item);

  explicit Network(int levels) : count_(most((1 << levels) / kLanes, 1)) {}

  int count() const { return count_; }
  // Item `i` of lane `lane` is number `lane * count() + i` of the sorted row.
  Item* items() { return reinterpret_cast<Item*>(vectors_); }

  void sort() {
    if (count_ >= kGroup) for_each_group([](auto& group) { sort_stretches(group, kGroup); });
    for (int block = count_ >= kGroup ? 2 * kGroup : 2; block <= count_; block *= 2) {
      order_vectors(block - 1);
      finish_vectors(block / 4);
    }
    join_lanes<2>();
  }

 private:
  typedef Item Lanes __attribute__((vector_size(kRegisterBytes)));
  // The vectors that stay in registers for the last steps of a level.
  static constexpr int kGroup = 8;

  template <class Visit>
  JB_INLINE void for_each_group(Visit visit) {
    for (Lanes *first = vectors_, *end = first + count_; first < end; first += kGroup) {
      Lanes group[kGroup];
      for (int i = 0; i < kGroup; ++i) group[i] = first[i];
      visit(group);
      for (int i = 0; i < kGroup; ++i) first[i] = group[i];
    }
  }

  void order_vectors(size_t mask) {
    const size_t distance = std::bit_floor(mask), count = count_;
    for (size_t block = 0; block < count; block += 2 * distance) {
      for (size_t i = block; i < block + distance; ++i) order_pair(vectors_[i], vectors_[i ^ mask]);
    }
  }

  void finish_vectors(int distance) {
    const int least_apart = count_ >= kGroup ? kGroup : 1;
    for (; distance >= least_apart; distance /= 2) order_vectors(distance);
    if (count_ >= kGroup) for_each_group([](auto& group) { finish_level<kGroup / 2>(group); });
  }

  // Orders each lane of `own` with the one of `other` whose index differs in the bits of `kMask`.
  template <unsigned kMask>
  JB_INLINE static Lanes order_lanes(Lanes own, Lanes other) {
    return [&]<size_t... kLane>(std::index_sequence<kLane...>) {
      Lanes high = {other[kLane ^ kMask]...};
      order_pair(own, high);
      return Lanes{(kLane & std::bit_floor(kMask) ? high[kLane] : own[kLane])...};
    }(std::make_index_sequence<kLanes>());
  }

  template <unsigned kDistance>
  JB_INLINE static Lanes finish_lanes(Lanes lanes) {
    if constexpr (kDistance == 0)
      return lanes;
    else
      return finish_lanes<kDistance / 2>(order_lanes<kDistance>(lanes, lanes));
  }

  // The levels whose blocks span `kBlock` lanes or more.
  template <unsigned kBlock>
  void join_lanes() {
    for (int i = 0, k = count_ - 1; i <= k; ++i, --k) {
      const Lanes front = vectors_[i], back = vectors_[k];
      vectors_[i] = finish_lanes<kBlock / 4>(order_lanes<kBlock - 1>(front, back));
      vectors_[k] = finish_lanes<kBlock / 4>(order_lanes<kBlock - 1>(back, front));
    }
    finish_vectors(count_ / 2);
    if constexpr (kBlock < kLanes) join_lanes<2 * kBlock>();
  }

  int count_;
  Lanes vectors_[kMaxSortedBytes / kRegisterBytes];
};

template <class Key>
void sort_keys(const SortPlan& plan, const Key* keys, Key* sorted) {
  Network<Ordinal<Key>> network(plan.levels);
  Ordinal<Key>* items = network.items();
  const int length = plan.length, count = network.count();
  visit_ordinals<Key>(plan, [&](auto ordinals) {
    for (int i = 0; i < length; ++i) items[i] = ordinals.of(keys[i], i);
    std::fill(items + length, items + count * network.kLanes, kLastOrdinal<Key>);
    network.sort();
    for (int first = 0, lane = 0; first < length; first += count, ++lane) {
      for (int i = 0; i < least(count, length - first); ++i) {
        sorted[first + i] = ordinals.key(items[i * network.kLanes + lane], keys);
      }
    }
  });
}

template <class Item>
void sort_unsigned(Item* items, int length) {
  constexpr Item kTop = KeyComparer<Item>::kTop;
  Network<Ordinal<Item>> network(std::bit_width(length - 1u));
  Ordinal<Item>* ordinals = network.items();
  const int count = network.count();
  for (int i = 0; i < length; ++i) ordinals[i] = items[i] ^ kTop;
  std::fill(ordinals + length, ordinals + count * network.kLanes, kLastOrdinal<Item>);
  network.sort();
  for (int first = 0, lane = 0; first < length; first += count, ++lane) {
    for (int i = 0; i < least(count, length - first); ++i) {
      items[first + i] = ordinals[i * network.kLanes + lane] ^ kTop;
    }
  }
}

}  // namespace

void sort_by_network(uint32_t* items, int count) { sort_unsigned(items, count); }
void sort_by_network(uint64_t* items, int count) { sort_unsigned(items, count); }

void sort_row(const SortPlan& plan, int64_t row, void* sorted) {
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    const Key* keys = reinterpret_cast<const Key*>(plan.keys) + row * plan.length;
    sort_keys(plan, keys, static_cast<Key*>(sorted));
  });
}

}  // namespace baracuda::cpu
