// unique_consecutive and `unique` on the CPU, for rows of a few elements.
//
// A block of rows is compared and padded at once. Then each element in turn rewrites the slot of
// its run, so no branch depends on the data.

#include "cpu/short_rows.h"

#include "ops/sort/ordinals.h"

namespace baracuda::cpu {
namespace {

constexpr int kBlockElements = 512, kBlockSlots = 512;

// Sorts each row by insertion, with a minimum and a maximum in place of each comparison.
template <class Key>
void sort_rows(const EncodePlan& plan, const Key* keys, int rows, Key* sorted) {
  const int length = plan.length;
  visit_ordinals<Key>(plan, [&](auto ordinals) {
    for (int row = 0; row < rows; ++row, keys += length, sorted += length) {
      Ordinal<Key> items[kMaxShortSortedRow];
      for (int i = 0; i < length; ++i) {
        Ordinal<Key> largest = ordinals.of(keys[i], i);
        for (int k = 0; k < i; ++k) {
          const Ordinal<Key> item = items[k];
          items[k] = least(item, largest);
          largest = most(item, largest);
        }
        items[i] = largest;
      }
      for (int i = 0; i < length; ++i) sorted[i] = ordinals.key(items[i], keys);
    }
  });
}

template <class Key>
void fill_values(const EncodePlan& plan, int64_t first_row, int rows, Key* values) {
  const int alike = plan.fill.row_stride == 0 ? rows : 1;
  for (int row = 0; row < rows; row += alike) {
    std::fill_n(values + row * plan.size, alike * plan.size,
                *reinterpret_cast<const Key*>(plan.fill.of_row(first_row + row)));
  }
}

// Whether each of `count` elements starts a run. `where` may be null.
template <class Key>
void find_heads(const EncodePlan& plan, const Key* keys, const uint8_t* where, int count,
                uint8_t* __restrict heads) {
  const KeyComparer<Key> comparer(plan.equality);
  if (plan.equality.is_float) {
    for (int i = 1; i < count; ++i)
      heads[i] = comparer.template differs<true>(keys[i], keys[i - 1]) != 0;
  } else {
    for (int i = 1; i < count; ++i) heads[i] = keys[i] != keys[i - 1];
  }
  for (int i = 0; i < count; i += plan.length) heads[i] = 1;
  if (!where) return;
  heads[0] = where[0];
  for (int i = 1; i < count; ++i) heads[i] = where[i] & (heads[i] | (where[i - 1] ^ 1));
}

template <class Key, bool kMasked, bool kPositions>
void encode_rows(const EncodePlan& plan, int64_t first_row, int rows, const Key* keys) {
  const ptrdiff_t length = plan.length, size = plan.size;
  const uint8_t* where = kMasked ? plan.where + first_row * length : nullptr;
  uint8_t heads[kBlockElements];
  find_heads(plan, keys, where, rows * length, heads);

  // The block's slots, and one more for the elements that have none.
  Key values[kBlockSlots + 1];
  int32_t counts[kBlockSlots + 1], index[kBlockSlots + 1], inverse[kBlockElements];
  const ptrdiff_t slots = rows * size;
  fill_values(plan, first_row, rows, values);
  std::fill_n(counts, slots, 0);
  if (kPositions) std::fill_n(index, slots, length);

  int32_t* num_runs = plan.num_runs + first_row;
  for (ptrdiff_t row = 0, i = 0, head = 0; row < rows; ++row) {
    ptrdiff_t runs = 0;
    for (const ptrdiff_t first = i; i < first + length; ++i) {
      runs += heads[i];
      head = most(head, i * heads[i]);
      const bool has_slot = (runs <= size) & (!kMasked || where[i]);
      const ptrdiff_t slot =
          least<ptrdiff_t>(row * size + runs - 1 + 2 * kBlockSlots * !has_slot, kBlockSlots);
      values[slot] = keys[head];
      counts[slot] = i - head + 1;
      if (kPositions) {
        index[slot] = head - first;
        inverse[i] = least(slot - row * size, size);
      }
    }
    num_runs[row] = runs;
  }

  std::copy_n(values, slots, reinterpret_cast<Key*>(plan.values) + first_row * size);
  std::copy_n(counts, slots, plan.counts + first_row * size);
  if (plan.index) std::copy_n(index, slots, plan.index + first_row * size);
  if (plan.inverse) std::copy_n(inverse, rows * length, plan.inverse + first_row * length);
}

}  // namespace

void encode_short_rows(const EncodePlan& plan, const Threads& threads) {
  visit_width<8>(plan.fill.width, [&]<class Key>(Key) {
    const auto encode =
        plan.index || plan.inverse
            ? (plan.where ? encode_rows<Key, true, true> : encode_rows<Key, false, true>)
            : (plan.where ? encode_rows<Key, true, false> : encode_rows<Key, false, false>);
    const int block_rows = least(kBlockElements / plan.length, kBlockSlots / most(plan.size, 1));
    const int64_t row_bytes = (plan.length + plan.size) * (sizeof(Key) + sizeof(int32_t));
    threads.for_each(ceil_div(plan.rows, block_rows), block_rows * row_bytes, [&](int64_t block) {
      const int64_t row = block * block_rows;
      const int rows = static_cast<int>(least<int64_t>(block_rows, plan.rows - row));
      const Key* keys = reinterpret_cast<const Key*>(plan.keys) + row * plan.length;
      Key sorted[kBlockElements];
      if (plan.sorts) sort_rows(plan, keys, rows, sorted);
      encode(plan, row, rows, plan.sorts ? sorted : keys);
    });
  });
}

}  // namespace baracuda::cpu
