#include "ops/encode/encode.h"

namespace baracuda {

void EncodePlan::cut_into_chains(int64_t capacity, int alignment, Workspace& space) {
  kernel = Kernel::kChainedTiles;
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

namespace {

Planned<EncodePlan> plan_encoding(const Call& call, bool has_parts) {
  const Encoding encoding = check_encoding(call, has_parts);
  Workspace workspace(call.results.back());
  Planned<EncodePlan> planned = {{encoding},
                                 {{encoding.rows, encoding.length}, SameBits::kOnEveryPlatform}};
  if (has_parts) planned.summary.shape.push_back(encoding.parts);
  planned.summary.workspace_bytes = workspace.size();
  if (encoding.rows == 0) return planned;
  call.platform == Platform::kCuda ? tune_for_cuda(planned, workspace)
                                   : tune_for_cpu(planned, workspace);
  return planned;
}

}  // namespace

Planned<EncodePlan> plan_encode(const Call& call) { return plan_encoding(call, false); }

Planned<EncodePlan> plan_encode_parts(const Call& call) { return plan_encoding(call, true); }

}  // namespace baracuda
