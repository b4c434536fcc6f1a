// On CUDA, integer keys of long rows are counted and not sorted if they lie close together.
//
// Their *box* spans each part from its lowest value in the batch to its highest. Each row has a
// *cell* for each key in the box, in ascending order. Only the device learns whether those fit, so
// the kernels of both ways are launched, and those of one return at once.

#pragma once

#include "base/encoding.h"

namespace baracuda {

struct Census {
  static constexpr int kTileCells = 4096;
  // A block counts so many cells in shared memory.
  static constexpr int kNearBits = 11, kNear = 1 << kNearBits;

  // It starts as zeros.
  struct Box {
    // Of a row. It stays zero if they do not fit.
    uint32_t cells;
    // In words. Atomics on one line take turns, so few cells lie further apart than they need to.
    uint32_t pitch;
    // How far each part reaches from that of the first key, or the capacity if that is less.
    uint32_t below[kMaxKeyBytes], above[kMaxKeyBytes];
  };

  // The cells that a row may have. Zero if no census is tried.
  uint32_t capacity;
  // A cell has its key's count, and may have the complement of the first column.
  int cell_words;
  // The words over which a row's cells may be spread.
  uint32_t spread;
  // For the kernels that go over all the keys.
  int blocks;

  Box* box;
  uint64_t* statuses;  // A ticket counter, and one for each tile of cells. They start as zeros.
  uint32_t* table;     // [rows, cells, pitch], in the sort's buffers

  // Null if no census is tried, and otherwise a word that is not zero if the keys were counted.
  const uint32_t* verdict() const { return box ? &box->cells : nullptr; }
};

}  // namespace baracuda
