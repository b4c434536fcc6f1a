// How the rows of a run-length encoding are cut into tiles, each of which is read once.
//
// Short rows are *packed*, several whole ones to a tile. A long row is a *chain* of tiles, each of
// which learns from its predecessors how many runs came before it.
//
// A tile in a chain pads without knowing the row's total. Each key that starts no run leaves one of
// the row's first `length` slots unused, so the tiles fill those from the back:
//
//   keys    | 7 7 7 2 | 2 5 5 5 |      tiles A and B
//   slots   | 7 2 5 B B B A A |        runs from the front, each tile's padding from the back

#pragma once

#include "base/encoding.h"

namespace baracuda {

// A tile of a chain.
struct Link {
  uint32_t row;
  int predecessors, column, elements;
  // Where it begins in the flattened keys.
  int64_t start;
};

// The padding of one row's slots beyond `length`, or a part of it.
struct Padder {
  uint32_t row;
  Slots slots;
};

struct TiledEncoding : Encoding {
  uint32_t num_tiles;
  // On CUDA.
  int heads_per_round, rows_per_tile;

  // For chains.
  int tile_length;
  Divider tiles_per_row;
  // Further blocks pad the slots beyond `length`, `tile_length` each.
  Divider padders_per_row;
  uint32_t num_padders;
  // A ticket counter, then a status for each tile, all to be cleared. Null if no tile waits.
  uint64_t* workspace;

  int64_t workspace_bytes() const { return (1 + int64_t{num_tiles}) * sizeof(uint64_t); }

  // Makes each row a chain of equal tiles, which have at most `capacity` keys and start at
  // multiples of `alignment`.
  void cut_into_chains(int64_t capacity, int alignment, Workspace& space);

  JB_INLINE Link link(uint32_t tile) const {
    uint32_t row = tile;
    const int predecessors = tiles_per_row.take_digit(row), column = predecessors * tile_length;
    return {row, predecessors, column, least(tile_length, length - column),
            int64_t{row} * length + column};
  }

  // The slots padded by a chain's tile of `elements` from `column` on, with `own` runs.
  JB_INLINE Slots padding_of_tile(int column, int elements, int runs_before, int own) const {
    const int end = length - (column - runs_before);
    return {least(end - (elements - own), size), least(end, size)};
  }

  JB_INLINE Padder padder(uint32_t number) const {
    const int begin = length + static_cast<int>(padders_per_row.take_digit(number)) * tile_length;
    return {number, {begin, begin + least(size - begin, tile_length)}};
  }
};

}  // namespace baracuda
