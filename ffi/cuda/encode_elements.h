// The run-length encoder for keys of several parts. The families `encode` and `sort` both launch
// it. Host code includes this without a toolkit.

#pragma once

#include "base/encoding.h"

namespace baracuda::cuda {

inline constexpr int kElementThreads = 256, kElementTileKeys = 4096;

// If it is given, the order in which long rows are read.
struct KeyPlaces {
  // [rows, length]
  const int32_t* places;
  // The number of masked keys in each row, which come last. The rows' are `left_out_pitch` entries
  // apart.
  const uint32_t* left_out;
  int left_out_pitch;
  // Otherwise the inverse is left in this order.
  bool scatters_inverse;
  // Null, or a word that is not zero if the results have been found in another way.
  const uint32_t* verdict;
};

inline int64_t element_tiles_per_row(const Encoding& encoding) {
  return most(ceil_div<int64_t>(encoding.length, kElementTileKeys), 1);
}

// A ticket counter and a status for each tile, if any tile waits for another.
inline int64_t element_status_bytes(const Encoding& encoding) {
  const int64_t tiles = element_tiles_per_row(encoding);
  return tiles > 1 ? (1 + encoding.rows * tiles) * int64_t{sizeof(uint64_t)} : 0;
}

void launch_encode_elements(const Encoding& encoding, const KeyPlaces& order, uint64_t* statuses,
                            const Stream& stream);

// Pads the slots from `length` on, which `encode_span` leaves.
void launch_pad_slots(const Encoding& encoding, const Stream& stream);

}  // namespace baracuda::cuda
