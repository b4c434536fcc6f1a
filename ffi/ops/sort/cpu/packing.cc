#include "ops/sort/cpu/packing.h"

#include "cpu/flags.h"

namespace baracuda::cpu {
namespace {

// The places from `first` on.
struct Consecutive {
  ptrdiff_t first;

  ptrdiff_t operator[](int i) const { return first + i; }
};

// Reads one part's ordinals. The loops after this one are then alike for all keys, and vectorise.
template <class Key, class Places>
[[gnu::noinline]] void read_ordinals(const SortPlan& plan, const Key* part, Places places,
                                     int count, Key* __restrict ordinals) {
  const KeyOrder order = plan.key_order();
  const ptrdiff_t parts = plan.parts;
  const Key* keys = ordinals;
  if (std::is_same_v<Places, Consecutive> && parts == 1) {
    keys = part + places[0];
  } else {
    for (int i = 0; i < count; ++i) ordinals[i] = part[places[i] * parts];
  }
  if (order.equality.is_float) {
    for (int i = 0; i < count; ++i) ordinals[i] = order.ordinal<true>(keys[i]);
  } else {
    for (int i = 0; i < count; ++i) ordinals[i] = order.ordinal<false>(keys[i]);
  }
}

// Of some ordinals: the extremes, the bits that any has, and those that all have.
template <class Word>
struct Range {
  Word low = Word(~Word{0}), high = 0, any = 0, all = Word(~Word{0});

  template <class Other>
  JB_INLINE void join(Range<Other> other) {
    low = least(low, other.low);
    high = most(high, other.high);
    any |= other.any;
    all &= other.all;
  }
};

template <class Key>
Range<Key> range_of(const SortPlan& plan, const Key* part, const uint8_t* where, int begin,
                    int end) {
  Range<Key> range;
  for_each_block(begin, end, [&](int first, int count) {
    Key ordinals[kBlockKeys];
    read_ordinals(plan, part, Consecutive{first}, count, ordinals);
    Range<Key> block;
    if (where) {
      for (int i = 0; i < count; ++i) {
        const Key kept = -Key(where[first + i]);
        const Key or_ones = ordinals[i] | ~kept, or_zero = ordinals[i] & kept;
        block.join(Range<Key>{or_ones, or_zero, or_zero, or_ones});
      }
    } else {
      for (int i = 0; i < count; ++i) {
        block.join(Range<Key>{ordinals[i], ordinals[i], ordinals[i], ordinals[i]});
      }
    }
    range.join(block);
  });
  return range;
}

}  // namespace

Packing::Packing(const SortPlan& plan, int64_t row, const Team& team)
    : plan_(plan),
      keys_(plan.keys + row * plan.length * plan.parts * plan.key_bytes()),
      where_(plan.where ? plan.where + row * plan.length : nullptr) {
  kept_before_[0] = 0;
  for (int tile = 0, begin = 0; tile < team.tiles(); ++tile) {
    const int end = team.begin_of(tile + 1, plan.length);
    kept_before_[tile + 1] =
        where_ ? kept_before_[tile] + count_flags(where_ + begin, end - begin) : end;
    begin = end;
  }
  for (int part = plan.parts - 1; part >= 0; --part) {
    struct {
      uint64_t low, high, any, all;
    } of_tile[Team::kMaxTiles];
    team.split(plan.length, [&](int tile, int begin, int end) {
      visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
        const auto own =
            range_of(plan, reinterpret_cast<const Key*>(keys_) + part, where_, begin, end);
        of_tile[tile] = {own.low, own.high, own.any, own.all};
      });
    });
    Range<uint64_t> range;
    for (const auto& [low, high, any, all] : std::span(of_tile, team.tiles())) {
      range.join(Range<uint64_t>{low, high, any, all});
    }
    const bool differ = range.low < range.high;
    const int shift = differ ? std::countr_zero(range.any ^ range.all) : 0;
    const uint64_t largest = differ ? (range.high - range.low) >> shift : 0;
    fields_[part] = {range.low, shift, int(std::bit_width(largest)), bits_};
    if (bits_ < 64) largest_ |= largest << bits_;
    bits_ += fields_[part].bits;
    has_unequal_ |= plan.key_order().is_unequal(range.high);
  }
}

template <class Key, class Item, class Places>
void Packing::add_fields(ItemLayout layout, Places places, int count, Item* items) const {
  for (int part = 0; part < plan_.parts; ++part) {
    const Field field = fields_[part];
    const int low = most(layout.low, field.position);
    const int high = least(layout.high, field.position + field.bits);
    if (low >= high) continue;
    Key ordinals[kBlockKeys];
    read_ordinals(plan_, reinterpret_cast<const Key*>(keys_) + part, places, count, ordinals);
    const Key least = Key(field.least), mask = Key(~uint64_t{0} >> (64 - (high - low)));
    const int down = field.shift + low - field.position, up = layout.place_bits + low - layout.low;
    for (int i = 0; i < count; ++i) items[i] |= Item(Key(ordinals[i] - least) >> down & mask) << up;
  }
}

template <class Item>
void Packing::pack(ItemLayout layout, int first, int count, Item* items) const {
  for (int i = 0; i < count; ++i) items[i] = layout.place(uint32_t(first + i));
  visit_width<8>(plan_.key_bytes(), [&]<class Key>(Key) {
    add_fields<Key>(layout, Consecutive{first}, count, items);
  });
}

void Packing::repack(ItemLayout layout, const uint64_t* from, int count, uint64_t* items) const {
  int places[kBlockKeys];
  for (int i = 0; i < count; ++i) items[i] = places[i] = layout.place(from[i]);
  visit_width<8>(plan_.key_bytes(),
                 [&]<class Key>(Key) { add_fields<Key>(layout, +places, count, items); });
}

template <class Item>
void Packing::unpack(const Item* packed, int count, std::byte* values) const {
  const KeyOrder order = plan_.key_order();
  const Field field = fields_[0];
  visit_width<8>(plan_.key_bytes(), [=, this]<class Key>(Key) {
    const Key top = Key(order.sign), nan = top | (top - 1);
    Key* result = reinterpret_cast<Key*>(values);
    const auto ordinal_at = [=](int i) {
      return Key((Key(packed[i]) << field.shift) + field.least);
    };
    if (!order.equality.is_float) {
      for (int i = 0; i < count; ++i) result[i] = ordinal_at(i) ^ top;
      return;
    }
    const Key* keys = reinterpret_cast<const Key*>(keys_);
    for (int i = 0; i < count; ++i) {
      const Key ordinal = ordinal_at(i);
      result[i] = ordinal < top ? top | (top - ordinal) : ordinal - top;
      if (ordinal != top && ordinal != nan) continue;
      int place = 0;
      while (order.ordinal<true>(keys[place]) != ordinal || (where_ && !where_[place])) ++place;
      result[i] = keys[place];
    }
  });
}

bool Packing::is_unequal(int place) const {
  const KeyOrder order = plan_.key_order();
  bool has_nan = false;
  visit_width<8>(plan_.key_bytes(), [&]<class Key>(Key) {
    const Key* key = reinterpret_cast<const Key*>(keys_) + int64_t{place} * plan_.parts;
    for (int part = 0; part < plan_.parts; ++part) {
      has_nan |= order.is_unequal(order.ordinal<true>(key[part]));
    }
  });
  return has_nan;
}

template void Packing::pack(ItemLayout, int, int, uint32_t*) const;
template void Packing::pack(ItemLayout, int, int, uint64_t*) const;
template void Packing::unpack(const uint32_t*, int, std::byte*) const;
template void Packing::unpack(const uint64_t*, int, std::byte*) const;

}  // namespace baracuda::cpu
