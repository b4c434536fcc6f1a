// The range of the row's keys decides between two ways.
//
// If there are few possible packed keys, each tile *counts* them in a table, and the bins that are
// not empty are the runs. Otherwise the keys become items, which are *sorted* and then encoded. A
// packed key that is too wide for an item is sorted by its top bits, and only ties by the next.
//
// Both ways take all NaNs of one part as one run, the last, which is split afterwards if need be.

#include "ops/sort/cpu/unique_row.h"

#include <numeric>

#include "ops/sort/cpu/radix_sort.h"
#include "ops/sort/cpu/row_results.h"

namespace baracuda::cpu {
namespace {

struct Bin {
  // Once the run is written, `count` gives way to its slot.
  int32_t count, first;
};

// Counts the keys from `begin` up to `end`, the masked ones in one more bin. Their bins' numbers
// are left in `inverse`, unless that is null.
void count_keys(const Packing& packing, int begin, int end, Bin* table, int bins,
                int32_t* inverse) {
  std::fill_n(table, bins + 1, Bin{0, kMaxInt32});
  for_each_block(begin, end, [=, &packing](int first, int count) {
    uint32_t buffer[kBlockKeys];
    uint32_t* numbers = inverse ? reinterpret_cast<uint32_t*>(inverse) + first : buffer;
    packing.pack({0, 0, packing.bits()}, first, count, numbers);
    if (const uint8_t* where = packing.where()) {
      for (int i = 0; i < count; ++i)
        numbers[i] = least<uint32_t>(numbers[i] | (where[first + i] - 1), bins);
    }
    for (int i = 0; i < count; ++i) {
      Bin& bin = table[numbers[i]];
      bin = {bin.count + 1, least(bin.first, first + i)};
    }
  });
}

// Adds the other tables' bins from `begin` up to `end` to the first's. Returns how many have keys.
int merge_tables(Bin* tables, int64_t stride, int count, int begin, int end) {
  for (const Bin* other = tables + stride; other < tables + count * stride; other += stride) {
    for (int i = begin; i < end; ++i) {
      tables[i] = {tables[i].count + other[i].count, least(tables[i].first, other[i].first)};
    }
  }
  return int(std::count_if(tables + begin, tables + end, [](Bin bin) { return bin.count > 0; }));
}

// Returns the slot after the last run.
int write_bins(const std::byte* keys, const RowResults& results, Bin* table, int begin, int end,
               int slot) {
  for_each_block(begin, end, [&](int first, int count) {
    int places[kBlockKeys], counts[kBlockKeys], runs = 0;
    Bin* bins = table + first;
    for (int i = 0, base = slot, size = results.size; i < count; ++i) {
      const Bin bin = bins[i];
      places[runs] = bin.first;
      counts[runs] = bin.count;
      bins[i].count = least(base + runs, size);
      runs += bin.count > 0;
    }
    const int written = results.with_slots(slot, runs);
    std::copy_n(counts, written, results.counts + least(slot, results.size));
    results.write_heads(keys, places, written, slot);
    slot += runs;
  });
  return slot;
}

// This and `encode_by_sorting` return the number of runs.
int encode_by_counting(const Packing& packing, int length, const RowResults& results, Bin* tables,
                       int64_t stride, const Team& team) {
  const int bins = int(packing.largest()) + 1;
  team.split(length, [&](int tile, int begin, int end) {
    count_keys(packing, begin, end, tables + tile * stride, bins, results.inverse);
  });
  int slots[Team::kMaxTiles + 1];
  slots[0] = 0;
  if (team.tiles() > 1) {
    team.split(bins, [&](int tile, int begin, int end) {
      slots[tile + 1] = merge_tables(tables, stride, team.tiles(), begin, end);
    });
    std::partial_sum(slots, slots + team.tiles(), slots);
  }
  team.split(bins, [&](int tile, int begin, int end) {
    slots[tile] = write_bins(packing.keys(), results, tables, begin, end, slots[tile]);
  });
  if (results.inverse) {
    tables[bins].count = results.size;
    team.split(length, [&](int, int begin, int end) {
      const Bin* table = tables;
      for (int32_t& each : std::span(results.inverse + begin, end - begin))
        each = table[each].count;
    });
  }
  return slots[team.tiles() - 1];
}

// Makes items of the unmasked keys from `begin` up to `end`, and gives the masked ones their
// inverse.
template <class Item>
void make_items(const Packing& packing, ItemLayout layout, const RowResults& results, int begin,
                int end, Item* items) {
  const uint8_t* where = packing.where();
  if (where && results.inverse)
    std::fill(results.inverse + begin, results.inverse + end, results.size);
  for_each_block(begin, end, [&](int first, int count) {
    Item block[kBlockKeys];
    packing.pack(layout, first, count, where ? block : items);
    if (!where) return void(items += count);
    int kept = 0;
    for (int i = 0; i < count; ++i) {
      block[kept] = block[i];
      kept += where[first + i];
    }
    items = std::copy_n(block, kept, items);
  });
}

// Replaces the key of each item with where its run begins, counted from `first`, so that neighbours
// differ exactly at heads. Those are where the keys of `from` change, or `is_alone(place)`.
template <class IsAlone>
void number_runs(const uint64_t* from, int first, int end, ItemLayout layout, uint64_t* items,
                 IsAlone is_alone) {
  uint64_t previous = from[first], head = first;
  for (int i = first; i < end; ++i) {
    const uint64_t item = from[i];
    if ((item ^ previous) >> layout.place_bits || is_alone(layout.place(item))) head = i;
    items[i] = head << layout.place_bits | layout.place(item);
    previous = item;
  }
}

// The items from `begin` up to `end` are sorted by what `layout` holds. This sorts those that tie
// by the rest of their packed keys, and separates keys of several parts that differ from
// themselves.
void break_ties(const Packing& packing, ItemLayout layout, uint64_t* items, uint64_t* spare,
                int begin, int end) {
  if (begin == end) return;
  while (layout.low > 0) {
    layout = {layout.place_bits, most(layout.low - (64 - layout.place_bits), 0), layout.low};
    for_each_block(begin, end, [&](int first, int count) {
      packing.repack(layout, items + first, count, spare + first);
    });
    for (int first = begin, next; first < end; first = next) {
      uint64_t changed = 0;
      for (next = first + 1; next < end && (items[next] ^ items[first]) >> layout.place_bits == 0;
           ++next) {
        changed |= spare[next] ^ spare[first];
      }
      if (changed >> layout.place_bits) {
        sort_items(spare + first, items + first, next - first, layout.place_bits, layout.bits(),
                   Team());
      }
      number_runs(spare, first, next, layout, items, [](int) { return false; });
    }
  }
  if (packing.has_unequal() && packing.parts() > 1) {
    number_runs(items, begin, end, layout, items,
                [&](int place) { return packing.is_unequal(place); });
  }
}

template <class Item>
struct SortedItems {
  const Item* items;
  int count;
  ItemLayout layout;

  // `i` is above zero.
  bool is_head(int i) const { return (items[i] ^ items[i - 1]) >> layout.place_bits != 0; }

  // The first head from `i` on, or the end.
  int next_head(int i) const {
    if (i == 0) return 0;
    const auto ties = [&](Item item) { return (item ^ items[i - 1]) >> layout.place_bits == 0; };
    return int(std::partition_point(items + i, items + count, ties) - items);
  }
};

// Writes the runs from the head `begin` up to the head `end`. Returns the slot after the last.
template <class Item>
int write_runs(const Packing& packing, SortedItems<Item> sorted, const RowResults& results,
               int begin, int end, int slot) {
  // The places are in no order, so they are fetched this many items before they are written.
  constexpr int kAhead = 32;
  int last_head = begin;
  for_each_block(begin, end, [&, sorted](int first, int count) {
    // The heads of the block follow the last one before it.
    int heads[1 + kBlockKeys + 1], runs = 0;
    int32_t* inverse = results.inverse;
    Item previous = first == begin ? ~sorted.items[first] : sorted.items[first - 1];
    for (int i = first, before = slot - 1, size = results.size, last = end - 1; i < first + count;
         ++i) {
      const Item item = sorted.items[i];
      heads[1 + runs] = i;
      runs += (item ^ std::exchange(previous, item)) >> sorted.layout.place_bits != 0;
      if (!inverse) continue;
      inverse[sorted.layout.place(item)] = least(before + runs, size);
      __builtin_prefetch(inverse + sorted.layout.place(sorted.items[i + least(kAhead, last - i)]),
                         1);
    }
    heads[0] = last_head;
    last_head = heads[runs];
    // The last run is open, and a later block may lengthen it.
    heads[1 + runs] = first + count;
    if (first > begin && slot <= results.size) results.counts[slot - 1] = heads[1] - heads[0];
    if (const int written = results.with_slots(slot, runs)) {
      int32_t* counts = results.counts + slot;
      for (int k = 0; k < written; ++k) counts[k] = heads[k + 2] - heads[k + 1];
      if (sorted.layout.place_bits > 0) {
        for (int k = 0; k < written; ++k)
          heads[k] = sorted.layout.place(sorted.items[heads[k + 1]]);
        results.write_heads(packing.keys(), heads, written, slot);
      } else {
        Item packed[kBlockKeys];
        for (int k = 0; k < written; ++k) packed[k] = sorted.items[heads[k + 1]];
        packing.unpack(packed, written, results.values + int64_t{slot} * results.width);
      }
    }
    slot += runs;
  });
  return slot;
}

template <class Item>
int encode_by_sorting(const Packing& packing, ItemLayout layout, bool has_ties, int length,
                      const RowResults& results, Item* items, const Team& team) {
  const int tiles = team.tiles(), count = packing.kept_before(tiles);
  team.split(length, [&](int tile, int begin, int end) {
    make_items(packing, layout, results, begin, end, items + packing.kept_before(tile));
  });
  sort_items(items, items + count, count, layout.place_bits, layout.bits(),
             team.at_most(Team::most_tiles(count)));

  // From here on a tile begins at a head, so that no run is in two.
  const SortedItems<Item> sorted = {items, count, layout};
  int begins[Team::kMaxTiles + 1], slots[Team::kMaxTiles + 1];
  for (int tile = 0; tile < tiles; ++tile)
    begins[tile] = sorted.next_head(team.begin_of(tile, count));
  begins[tiles] = count;
  if constexpr (sizeof(Item) == sizeof(uint64_t)) {
    if (has_ties) {
      team.for_each(tiles, [&](int tile) {
        break_ties(packing, layout, items, items + count, begins[tile], begins[tile + 1]);
      });
    }
  }
  slots[0] = 0;
  if (tiles > 1) {
    team.for_each(tiles, [&](int tile) {
      const int begin = begins[tile], end = begins[tile + 1];
      int runs = begin < end;
      for (int i = begin + 1; i < end; ++i) runs += sorted.is_head(i);
      slots[tile + 1] = runs;
    });
    std::partial_sum(slots, slots + tiles, slots);
  }
  team.for_each(tiles, [&](int tile) {
    slots[tile] = write_runs(packing, sorted, results, begins[tile], begins[tile + 1], slots[tile]);
  });
  return slots[tiles - 1];
}

// Makes a run of each NaN, from `slot` on. Returns the slot after the last.
int split_nans(const Packing& packing, int length, const RowResults& results, int slot) {
  for (int place = 0; place < length; ++place) {
    if (!packing.is_unequal(place) || (packing.where() && !packing.where()[place])) continue;
    if (results.inverse) results.inverse[place] = least(slot, results.size);
    if (slot < results.size) {
      results.write_heads(packing.keys(), &place, 1, slot);
      results.counts[slot] = 1;
    }
    ++slot;
  }
  return slot;
}

// Tables are this many bins apart at least, so that no two threads write to one cache line.
constexpr int kTableGap = 16;

}  // namespace

void unique_row(const SortPlan& plan, int64_t row, uint64_t* scratch, const Team& team) {
  const Packing packing(plan, row, team);
  const RowResults results(plan, row);
  const int length = plan.length, bits = packing.bits();
  const bool has_places = plan.needs_places() || plan.parts > 1;
  const int place_bits = has_places ? most(plan.levels, 1) : 0;
  const ItemLayout layout = {place_bits, most(bits + place_bits - 64, 0), bits};
  const bool has_ties = layout.low > 0 || (plan.parts > 1 && packing.has_unequal());
  const int64_t stride = bits < 31 ? packing.largest() + (team.tiles() > 1 ? kTableGap : 2) : 0;

  int runs;
  if (!has_ties && stride > 0 && stride * team.tiles() <= plan.scratch_words) {
    runs =
        encode_by_counting(packing, length, results, reinterpret_cast<Bin*>(scratch), stride, team);
  } else if (!has_ties && layout.bits() <= 32) {
    runs = encode_by_sorting(packing, layout, false, length, results,
                             reinterpret_cast<uint32_t*>(scratch), team);
  } else {
    runs = encode_by_sorting(packing, layout, has_ties, length, results, scratch, team);
  }
  if (plan.parts == 1 && packing.has_unequal())
    runs = split_nans(packing, length, results, runs - 1);

  plan.num_runs[row] = runs;
  const int padding = most(plan.size - runs, 0), used = plan.size - padding;
  team.at_most(Team::most_tiles(padding)).split(padding, [&](int, int begin, int end) {
    visit_width<8>(plan.key_bytes(),
                   [&]<class Key>(Key) { pad<Key>(plan, row, {used + begin, used + end}); });
  });
}

}  // namespace baracuda::cpu
