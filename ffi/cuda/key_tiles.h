// How many keys a block of `RunHeads` takes. The tuning of the families `encode` and `sort` asks
// here.

#pragma once

#include "base/encoding.h"

namespace baracuda::cuda {

inline constexpr int kKeyTileThreads = 256;
inline constexpr int kKeyTileBytes = 32 * 1024;
// A tile's positions count from a multiple of this, where keys and mask are both aligned.
inline constexpr int kKeyAlignment = 16;
// A block keeps a table of its rows in shared memory.
inline constexpr int64_t kMaxRowsPerTile = 1024;

// The keys that a tile can hold, wherever it starts.
inline int64_t tile_capacity(const Encoding& encoding) {
  const bool may_start_between = encoding.rows > 1 && encoding.length % kKeyAlignment != 0;
  return kKeyTileBytes / encoding.key_bytes() - (may_start_between ? kKeyAlignment : 0);
}

// The whole rows in a packed tile, or 0 if a row has too many keys or slots for one.
inline int64_t rows_that_fit(const Encoding& encoding) {
  // The block writes all of its rows' slots, padding included.
  constexpr int64_t kMaxSlotsPerKey = 2;
  const int64_t capacity = tile_capacity(encoding);
  return std::min({capacity / most(encoding.length, 1),
                   kMaxSlotsPerKey * capacity / most(encoding.size, 1), kMaxRowsPerTile});
}

// The heads that a block lists in shared memory at once. A longer list leaves room for fewer
// blocks. That costs nothing where `size` promises that each has as many slots to write, and
// otherwise further rounds take the rare crowded tile.
inline int heads_per_round(const Encoding& encoding) {
  constexpr int64_t kMinListBytes = 4 * 1024, kMaxListBytes = 32 * 1024;
  const int64_t entry_bytes = encoding.where ? 4 : 2, length = encoding.length;
  const int64_t slots = tile_capacity(encoding) * least(length, encoding.size) / most(length, 1);
  return static_cast<int>(std::clamp(slots * entry_bytes, kMinListBytes, kMaxListBytes) /
                          entry_bytes);
}

// The width of the loads of keys.
inline int key_vector_bytes(const Encoding& encoding) {
  const bool is_aligned = common_alignment(encoding.keys, encoding.where) == kVectorBytes;
  return is_aligned ? kVectorBytes : encoding.key_bytes();
}

}  // namespace baracuda::cuda
