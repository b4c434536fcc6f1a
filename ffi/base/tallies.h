// A number for each bin of each tile, which one kernel turns into running sums across the tiles.

#pragma once

#include "base/call.h"

namespace baracuda {

struct Tallies {
  // So many bins of a tile lie side by side. More would leave their scan to too few blocks.
  static constexpr int kTogether = kVectorBytes / sizeof(uint32_t);

  // Of the whole batch.
  uint32_t tiles;
  // A multiple of kTogether.
  int bins;
  Vector* data;  // [bins / kTogether, 1 + tiles]

  static Tallies take(int64_t tiles, int bins, Workspace& workspace) {
    Tallies tallies = {check_block_count(tiles), round_up(bins, kTogether)};
    tallies.data = workspace.take<Vector>(tallies.vectors() * kVectorBytes);
    return tallies;
  }

  JB_INLINE int64_t vectors() const { return (1 + int64_t{tiles}) * (bins / kTogether); }

  // Where a tile leaves its number.
  JB_INLINE uint32_t& own(uint32_t bin, uint32_t tile) const { return before(bin, tile + 1); }

  // After the scan, the sum of the earlier tiles' numbers. It goes on from row to row and may wrap,
  // so only differences mean anything.
  JB_INLINE uint32_t& before(uint32_t bin, uint32_t tile) const {
    return data[int64_t{bin / kTogether} * (1 + tiles) + tile].word[bin % kTogether];
  }

  JB_INLINE uint32_t between(uint32_t bin, uint32_t first_tile, uint32_t end_tile) const {
    return before(bin, end_tile) - before(bin, first_tile);
  }
};

}  // namespace baracuda
