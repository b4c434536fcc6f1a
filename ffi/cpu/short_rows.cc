#include "cpu/short_rows.h"

namespace baracuda::cpu {
namespace {

template <class Key>
void fill_values(const Encoding& encoding, int64_t first_row, int rows, Key* values) {
  const int alike = encoding.fill.row_stride == 0 ? rows : 1;
  for (int row = 0; row < rows; row += alike) {
    std::fill_n(values + row * encoding.size, alike * encoding.size,
                *reinterpret_cast<const Key*>(encoding.fill.of_row(first_row + row)));
  }
}

// Whether each of `count` elements starts a run. `where` may be null.
template <class Key>
void find_heads(const Encoding& encoding, const Key* keys, const uint8_t* where, int count,
                uint8_t* __restrict heads) {
  const KeyComparer<Key> comparer(encoding.equality);
  if (encoding.equality.is_float) {
    for (int i = 1; i < count; ++i)
      heads[i] = comparer.template differs<true>(keys[i], keys[i - 1]) != 0;
  } else {
    for (int i = 1; i < count; ++i) heads[i] = keys[i] != keys[i - 1];
  }
  for (int i = 0; i < count; i += encoding.length) heads[i] = 1;
  if (!where) return;
  heads[0] = where[0];
  for (int i = 1; i < count; ++i) heads[i] = where[i] & (heads[i] | (where[i - 1] ^ 1));
}

template <class Key, bool kMasked, bool kPositions>
void encode_rows(const Encoding& encoding, int64_t first_row, int rows, const Key* keys) {
  const ptrdiff_t length = encoding.length, size = encoding.size;
  const uint8_t* where = kMasked ? encoding.where + first_row * length : nullptr;
  uint8_t heads[kGroupKeys];
  find_heads(encoding, keys, where, rows * length, heads);

  // The group's slots, and one more for the elements that have none.
  Key values[kGroupSlots + 1];
  int32_t counts[kGroupSlots + 1], index[kGroupSlots + 1], inverse[kGroupKeys];
  const ptrdiff_t slots = rows * size;
  fill_values(encoding, first_row, rows, values);
  std::fill_n(counts, slots, 0);
  if (kPositions) std::fill_n(index, slots, length);

  int32_t* num_runs = encoding.num_runs + first_row;
  for (ptrdiff_t row = 0, i = 0, head = 0; row < rows; ++row) {
    ptrdiff_t runs = 0;
    for (const ptrdiff_t first = i; i < first + length; ++i) {
      runs += heads[i];
      head = most(head, i * heads[i]);
      const bool has_slot = (runs <= size) & (!kMasked || where[i]);
      const ptrdiff_t slot =
          least<ptrdiff_t>(row * size + runs - 1 + 2 * kGroupSlots * !has_slot, kGroupSlots);
      values[slot] = keys[head];
      counts[slot] = i - head + 1;
      if (kPositions) {
        index[slot] = head - first;
        inverse[i] = least(slot - row * size, size);
      }
    }
    num_runs[row] = runs;
  }

  std::copy_n(values, slots, reinterpret_cast<Key*>(encoding.values) + first_row * size);
  std::copy_n(counts, slots, encoding.counts + first_row * size);
  if (encoding.index) std::copy_n(index, slots, encoding.index + first_row * size);
  if (encoding.inverse) std::copy_n(inverse, rows * length, encoding.inverse + first_row * length);
}

}  // namespace

void encode_group(const Encoding& encoding, int64_t first_row, int rows, const void* keys) {
  visit_width<8>(encoding.key_bytes(), [&]<class Key>(Key) {
    const auto encode =
        encoding.index || encoding.inverse
            ? (encoding.where ? encode_rows<Key, true, true> : encode_rows<Key, false, true>)
            : (encoding.where ? encode_rows<Key, true, false> : encode_rows<Key, false, false>);
    encode(encoding, first_row, rows, static_cast<const Key*>(keys));
  });
}

}  // namespace baracuda::cpu
