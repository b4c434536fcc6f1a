// A run-length encoder that goes key by key, for keys of several parts and for sorted rows. The
// families `encode` and `sort` both launch it. Host code includes this without a toolkit.

#pragma once

#include "base/encoding.h"

namespace baracuda::cuda {

inline constexpr int kElementThreads = 256, kElementTileKeys = 4096;

// The rows to encode, which may be those of the `Encoding` in another order.
struct KeySequence {
  // Each part is in a word of `word_bytes`, widened with zeros.
  const std::byte* words;
  int word_bytes;
  // If not null, the place in its original row of each key of the sequence.
  const int32_t* places;
  // Whether `words` are in the original order, and have to be read through `places`.
  bool is_gathered;
  // If not null, the number of masked keys in each row, which come last. The rows' are
  // `left_out_pitch` entries apart.
  const uint32_t* left_out;
  int left_out_pitch;
};

inline int64_t element_tiles_per_row(const Encoding& encoding) {
  return most(ceil_div<int64_t>(encoding.length, kElementTileKeys), 1);
}

// A ticket counter and a status for each tile, if any tile waits for another.
inline int64_t element_status_bytes(const Encoding& encoding) {
  const int64_t tiles = element_tiles_per_row(encoding);
  return tiles > 1 ? (1 + encoding.rows * tiles) * int64_t{sizeof(uint64_t)} : 0;
}

void launch_encode_elements(const Encoding& encoding, const KeySequence& sequence,
                            uint64_t* statuses, const Stream& stream);

// Pads the slots from `length` on, which `encode_span` leaves.
void launch_pad_slots(const Encoding& encoding, const Stream& stream);

}  // namespace baracuda::cuda
