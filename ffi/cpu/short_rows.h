// Encodes rows so short that setting up vectors for each would be most of the work.
//
// A group of rows is compared and padded at once. Then each key in turn rewrites the slot of its
// run, so no branch depends on the data.

#pragma once

#include "base/encoding.h"
#include "cpu/threads.h"

namespace baracuda::cpu {

// What a group holds at most. Its results are put together on the stack.
inline constexpr int kGroupKeys = 512, kGroupSlots = 512;
// More slots than this would leave a group too few rows.
inline constexpr int kMaxShortRowSlots = 64;

// `keys` holds the rows from `first_row` on.
void encode_group(const Encoding& encoding, int64_t first_row, int rows, const void* keys);

// Calls `visit(first_row, rows, keys)` for each group.
template <class Visit>
void for_each_group(const Encoding& encoding, const Threads& threads, Visit visit) {
  const int64_t length = encoding.length, size = encoding.size, width = encoding.key_bytes();
  const int64_t rows = least(kGroupKeys / length, kGroupSlots / most(size, 1));
  const int64_t row_bytes = (length + size) * (width + sizeof(int32_t));
  threads.for_each(ceil_div(encoding.rows, rows), rows * row_bytes, [&](int64_t group) {
    const int64_t row = group * rows;
    visit(row, static_cast<int>(least(rows, encoding.rows - row)),
          encoding.keys + row * length * width);
  });
}

}  // namespace baracuda::cpu
