// Lists the slices that a mask keeps, so that the loops which move them have no branch on the mask.

#pragma once

#include "ops/select/select.h"

namespace baracuda::cpu {

struct KeptList {
  // Lists which of `length` flags are true.
  KeptList(const uint8_t* mask, int length);

  int count;
  // Places are written up to eight at a time, whether or not there are so many.
  uint16_t places[kMaxListed + 8];
};

// The kept slices of a packed tile that have a slot. Both places count from the tile's start.
struct PackedList {
  // Stores each row's number of kept slices in `counts`.
  PackedList(const Selection& selection, int64_t first_row, int rows, int32_t* counts);

  int count;
  int32_t full[kMaxListed], compact[kMaxListed];
};

// A tile of a chain, once `count_tile` has been called for all and `add_up_tiles` for all rows.
struct ChainedTile {
  ChainedTile(const Selection& selection, uint32_t tile);

  uint32_t row, number;
  int begin, end;
  int kept_before, kept_in_row;
};

void count_tile(const Selection& selection, uint32_t tile);
void add_up_tiles(const Selection& selection, int64_t row);

}  // namespace baracuda::cpu
