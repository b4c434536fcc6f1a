#include "ops/bins/bins.h"

namespace baracuda {
namespace {

// Each warp has a table in shared memory. Stored programs rely on this limit, which may only grow.
constexpr int kMaxTableBytes = 8 * 1024;
// A chunk has to pay for its table, and bounds the terms that are added one after the other.
constexpr int64_t kMinChunkLength = 4096, kMaxChunkLength = 32 * 1024;
// So many keep a large GPU busy.
constexpr int64_t kEnoughChunks = 512;

}  // namespace

void tune_for_cuda(BinsPlan& plan, Workspace& workspace) {
  const int64_t table_bytes = int64_t{plan.bins()} * width_of(plan.dtype);
  require(table_bytes <= kMaxTableBytes, "on CUDA a row of the result may have ", kMaxTableBytes,
          " bytes, got ", table_bytes);
  const int64_t chunk_length =
      std::bit_ceil(uint64_t(ceil_div<int64_t>(plan.length, kEnoughChunks)));
  plan.cut(std::clamp(chunk_length, kMinChunkLength, kMaxChunkLength), table_bytes, workspace);
}

}  // namespace baracuda
