#include "ops/sort/cpu/ranked_rows.h"

#include "cpu/run_heads.h"
#include "cpu/short_rows.h"

namespace baracuda::cpu {
namespace {

// A group's keys, each with the ordinals of its parts side by side.
struct WholeKeys {
  __uint128_t ordinals[kGroupKeys];
  // Whether it differs even from itself.
  bool is_unequal[kGroupKeys];
};

// Where the group's runs that have a slot begin, and that slot. Both count from the group's start.
struct Heads {
  int count;
  int places[kGroupKeys + 1], slots[kGroupKeys + 1];
};

template <class Key>
void read_keys(const SortPlan& plan, const Key* keys, int count, WholeKeys& whole) {
  const KeyOrder order = plan.key_order();
  for (int i = 0, parts = plan.parts; i < count; ++i) {
    __uint128_t ordinals = 0;
    bool is_unequal = false;
    for (int part = 0; part < parts; ++part) {
      const Key ordinal = order.ordinal(*keys++);
      ordinals = ordinals << 8 * sizeof(Key) | ordinal;
      is_unequal |= order.is_unequal(ordinal);
    }
    whole.ordinals[i] = ordinals;
    whole.is_unequal[i] = is_unequal;
  }
}

// Sorts the places of a row's unmasked keys into `order`, and returns how many they are.
JB_INLINE int sort_places(const __uint128_t* ordinals, const uint8_t* where, int length,
                          int* order) {
  int places[kMaxInsertedLength], kept = 0;
  for (int i = 0; i < length; ++i) {
    places[kept] = i;
    kept += !where || where[i];
  }
  // A byte for each key counts those that come before it.
  static_assert(kMaxInsertedLength <= sizeof(uint64_t));
  uint64_t before = 0;
  for (int i = 1; i < kept; ++i) {
    for (int k = 0; k < i; ++k) {
      const uint64_t is_less = ordinals[places[i]] < ordinals[places[k]];
      before += is_less << 8 * k | (1 - is_less) << 8 * i;
    }
  }
  for (int i = 0; i < kept; ++i) order[uint8_t(before >> 8 * i)] = places[i];
  return kept;
}

// Writes all results but `values` and `index`.
void find_runs(const SortPlan& plan, int64_t first_row, int rows, const WholeKeys& keys,
               Heads& heads) {
  const int length = plan.length, size = plan.size;
  const uint8_t* where = plan.where ? plan.where + first_row * length : nullptr;
  int32_t* inverse = plan.inverse ? plan.inverse + first_row * length : nullptr;
  int32_t *counts = plan.counts + first_row * size, *num_runs = plan.num_runs + first_row;
  if (inverse && where) std::fill_n(inverse, rows * length, size);
  int listed = 0;
  for (int row = 0, first = 0; row < rows; ++row, first += length) {
    const __uint128_t* ordinals = keys.ordinals + first;
    int order[kMaxInsertedLength];
    const int kept = sort_places(ordinals, where ? where + first : nullptr, length, order);
    int slot = -1;
    for (int i = 0, run_length = 0, previous = 0; i < kept; previous = order[i++]) {
      const int place = first + order[i];
      const bool is_head =
          (i == 0) | (ordinals[order[i]] != ordinals[previous]) | keys.is_unequal[place];
      slot += is_head;
      run_length = (run_length & (is_head - 1)) + 1;
      if (inverse) inverse[place] = least(slot, size);
      if (slot >= size) continue;
      counts[row * size + slot] = run_length;
      heads.places[listed] = place;
      heads.slots[listed] = row * size + slot;
      listed += is_head;
    }
    num_runs[row] = slot + 1;
  }
  heads.count = listed;
}

}  // namespace

void encode_by_ranking(const SortPlan& plan, int64_t first_row, int rows) {
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    const ptrdiff_t parts = plan.parts;
    const Key* keys = reinterpret_cast<const Key*>(plan.keys) + first_row * plan.length * parts;
    WholeKeys whole;
    read_keys(plan, keys, rows * plan.length, whole);
    const int alike = plan.fill.row_stride == 0 ? rows : 1;
    for (int row = 0; row < rows; row += alike)
      pad<Key>(plan, first_row + row, {0, alike * plan.size});
    Heads heads;
    find_runs(plan, first_row, rows, whole, heads);

    Key* values = reinterpret_cast<Key*>(plan.values) + first_row * plan.size * parts;
    for (int i = 0; i < heads.count; ++i) {
      copy_key(keys + heads.places[i] * parts, parts, values + heads.slots[i] * parts);
    }
    for (int i = 0; plan.index && i < heads.count; ++i) {
      uint32_t place = heads.places[i];
      plan.index[first_row * plan.size + heads.slots[i]] = plan.by_length.take_digit(place);
    }
  });
}

}  // namespace baracuda::cpu
