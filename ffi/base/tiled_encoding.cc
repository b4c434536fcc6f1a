#include "base/tiled_encoding.h"

namespace baracuda {

void TiledEncoding::cut_into_chains(int64_t capacity, int alignment, Workspace& space) {
  const int64_t tiles = most(ceil_div<int64_t>(length, capacity), 1);
  // A single tile is as long as it can be, since that is also what a padder takes.
  tile_length = int(tiles == 1 ? capacity : round_up(ceil_div<int64_t>(length, tiles), alignment));
  tiles_per_row = Divider(tiles);
  num_tiles = check_block_count(rows * tiles);
  const int64_t padders = ceil_div<int64_t>(most(size - length, 0), tile_length);
  padders_per_row = Divider(padders);
  num_padders = check_block_count(rows * (tiles + padders)) - num_tiles;
  if (tiles > 1) workspace = space.take<uint64_t>(workspace_bytes());
}

}  // namespace baracuda
