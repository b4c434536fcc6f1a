// Finds the range of a row's keys, and packs each key into as few bits as that allows.
//
// A *field* is a part's ordinal less the row's least, without the low bits in which all agree. A
// *packed key* is its fields side by side, the first part's on top, and orders as the key does.

#pragma once

#include "cpu/team.h"
#include "ops/sort/sort.h"

namespace baracuda::cpu {

// The keys that go through a buffer on the stack at once.
inline constexpr int kBlockKeys = 512;

// Calls `visit(first, count)` for the blocks from `begin` up to `end`.
template <class Visit>
JB_INLINE void for_each_block(int begin, int end, Visit visit) {
  for (int first = begin, count; first < end; first += count) {
    count = least(kBlockKeys, end - first);
    visit(first, count);
  }
}

// An item's `place_bits` lowest bits are its place, and the bits `low` up to `high` of its packed
// key are above them.
struct ItemLayout {
  int place_bits, low, high;

  int bits() const { return place_bits + high - low; }
  template <class Item>
  int place(Item item) const {
    return static_cast<int>(item & ((Item{1} << place_bits) - 1));
  }
};

class Packing {
 public:
  Packing(const SortPlan& plan, int64_t row, const Team& team);

  const std::byte* keys() const { return keys_; }
  int parts() const { return plan_.parts; }
  // Null if all keys count.
  const uint8_t* where() const { return where_; }
  // The keys that count before one of the team's tiles, or before its number of tiles in all.
  int kept_before(int tile) const { return kept_before_[tile]; }

  // Of a packed key.
  int bits() const { return bits_; }
  // No packed key exceeds it, if they have up to 64 bits.
  uint64_t largest() const { return largest_; }
  // Whether some key differs even from itself.
  bool has_unequal() const { return has_unequal_; }

  // Makes items of the keys from `first` on, of one block at most. Those of masked keys are
  // meaningless.
  template <class Item>
  void pack(ItemLayout layout, int first, int count, Item* items) const;
  // Makes items of the keys at the places of the items `from`, of one block at most.
  void repack(ItemLayout layout, const uint64_t* from, int count, uint64_t* items) const;

  // Writes the keys whose packed keys, of one part, are given. Where keys with different bits are
  // equal, that is the first of them.
  template <class Item>
  void unpack(const Item* packed, int count, std::byte* values) const;

  // Whether the key at `place` differs even from itself.
  bool is_unequal(int place) const;

 private:
  struct Field {
    uint64_t least;
    // The low bits that it leaves out, those that it has, and those of the packed key below it.
    int shift, bits, position;
  };

  template <class Key, class Item, class Places>
  void add_fields(ItemLayout layout, Places places, int count, Item* items) const;

  const SortPlan& plan_;
  const std::byte* keys_;
  const uint8_t* where_;
  Field fields_[kMaxKeyBytes];
  int kept_before_[Team::kMaxTiles + 1];
  int bits_ = 0;
  uint64_t largest_ = 0;
  bool has_unequal_ = false;
};

}  // namespace baracuda::cpu
