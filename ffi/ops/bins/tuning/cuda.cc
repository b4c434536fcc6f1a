#include "ops/bins/bins.h"

namespace baracuda {
namespace {

// Each warp has a table in shared memory. Stored programs rely on this limit, which may only grow.
constexpr int kMaxTableBytes = 8 * 1024;
// A chunk has to pay for its table, and bounds the terms that are added one after the other.
constexpr int64_t kMinChunkLength = 4096, kMaxChunkLength = 32 * 1024;
// So many keep a large GPU busy.
constexpr int64_t kEnoughChunks = 512;
// Buckets take slices of up to so many elements.
constexpr int kMaxGatheredFeatures = 4;
// The buckets of a slab share the sectors of its slices, so those should stay in the cache.
constexpr int64_t kMaxSlabLength = 1 << 21, kMaxSlabBytes = 24 << 20;

int64_t chunk_length_for(const BinsPlan& plan) {
  const int64_t length = std::bit_ceil(uint64_t(ceil_div<int64_t>(plan.length, kEnoughChunks)));
  return std::clamp(length, kMinChunkLength, kMaxChunkLength);
}

// The split is stable, so its tiles, which follow the device, do not change the sums.
void lay_out_split(BinsPlan& plan, int low_bits, int64_t slice_bytes, Workspace& workspace,
                   const Device& device) {
  const int64_t slabs =
      ceil_div<int64_t>(plan.length, least(kMaxSlabLength, kMaxSlabBytes / slice_bytes));
  const Split::Keys ids = {reinterpret_cast<const std::byte*>(plan.ids), sizeof(int32_t),
                           uint32_t(plan.num_segments), plan.shared_ids ? 1 : plan.rows,
                           plan.length};
  Split& split = plan.split;
  split = Split::first(ids, ceil_div<int64_t>(plan.length, slabs), low_bits, device);
  split.buckets.chunk_bits = std::countr_zero(uint64_t(chunk_length_for(plan)));
  split.tallies = workspace.take_vectors<Vector>(split.tallies_bytes());
  split.sorted = workspace.take_vectors<uint32_t>(ids.rows * ids.length * sizeof(uint32_t));
  split.buckets.starts = workspace.take_vectors<uint32_t>(split.starts_bytes());
}

}  // namespace

void tune_for_cuda(BinsPlan& plan, Workspace& workspace, const Device& device) {
  const int64_t slice_bytes = int64_t{plan.features} * width_of(plan.dtype);
  if (const int64_t table_bytes = plan.num_segments * slice_bytes; table_bytes <= kMaxTableBytes) {
    return plan.cut(chunk_length_for(plan), table_bytes, workspace);
  }
  require(width_of(plan.dtype) == 4 && plan.features <= kMaxGatheredFeatures,
          "on CUDA a row of the result may have ", kMaxTableBytes, " bytes, got ",
          plan.num_segments * slice_bytes, ", unless its slices have up to ", kMaxGatheredFeatures,
          " elements of four bytes");
  const int low_bits = std::bit_width(uint64_t(kMaxTableBytes / slice_bytes)) - 1;
  const int max_segments = 1 << (low_bits + Split::kMaxDigitBits);
  require(plan.num_segments <= max_segments, "on CUDA there may be ", max_segments,
          " segments of such slices, got ", plan.num_segments);
  plan.has_buckets = true;
  plan.table_segments = 1 << low_bits;
  lay_out_split(plan, low_bits, slice_bytes, workspace, device);
  plan.cut(chunk_length_for(plan), plan.table_segments * slice_bytes, workspace);
}

}  // namespace baracuda
