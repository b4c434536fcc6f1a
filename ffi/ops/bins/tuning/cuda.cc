#include "ops/bins/bins.h"

#include "base/require.h"

namespace baracuda {
namespace {

// Each warp has a table in shared memory. Stored programs rely on this limit, which may only grow.
constexpr int kMaxTableBytes = 8 * 1024;
// A chunk has to pay for its table, and bounds the terms that are added one after the other.
constexpr int64_t kMinChunkLength = 4096, kMaxChunkLength = 32 * 1024;
// So many keep a large GPU busy.
constexpr int64_t kEnoughChunks = 512;

int64_t chunk_length_for(const BinsPlan& plan) {
  const int64_t length = std::bit_ceil(uint64_t(ceil_div<int64_t>(plan.length, kEnoughChunks)));
  return std::clamp(length, kMinChunkLength, kMaxChunkLength);
}

void lay_out_buckets(BinsPlan& plan, int low_bits, Workspace& workspace) {
  // The buckets add chunks of their own. Half of those of evenly spread ids are a little over a
  // power of two.
  const int chunk_length = most(chunk_length_for(plan) / 2, kMinChunkLength) / 8 * 9;
  plan.buckets = Buckets::take(plan.rows, plan.length, plan.num_segments, low_bits,
                               Records::kTileBits, chunk_length, workspace);
  const int64_t slices = plan.rows * plan.length;
  plan.records.words = workspace.take_vectors<uint32_t>(slices * Records::words_for(plan.features) *
                                                        sizeof(uint32_t));
  if (plan.features == Records::kMaxFeatures)
    plan.records.ids = workspace.take_vectors<uint16_t>(slices * sizeof(uint16_t));
}

}  // namespace

void tune_for_cuda(BinsPlan& plan, Workspace& workspace) {
  const int64_t slice_bytes = int64_t{plan.features} * width_of(plan.dtype);
  if (const int64_t table_bytes = plan.num_segments * slice_bytes; table_bytes <= kMaxTableBytes) {
    return plan.cut(chunk_length_for(plan), table_bytes, workspace);
  }
  require(width_of(plan.dtype) == 4 && plan.features <= Records::kMaxFeatures,
          "on CUDA a row of the result may have ", kMaxTableBytes, " bytes, got ",
          plan.num_segments * slice_bytes, ", unless its slices have up to ", Records::kMaxFeatures,
          " elements of four bytes");
  const int low_bits = std::bit_width(uint64_t(kMaxTableBytes / slice_bytes)) - 1;
  const int max_segments = 1 << (low_bits + Buckets::kMaxHighBits);
  require(plan.num_segments <= max_segments, "on CUDA there may be ", max_segments,
          " segments of such slices, got ", plan.num_segments);
  plan.kernel = BinsPlan::Kernel::kBuckets;
  plan.table_segments = 1 << low_bits;
  lay_out_buckets(plan, low_bits, workspace);
  plan.cut(plan.buckets.chunk_length.divisor, plan.table_segments * slice_bytes, workspace);
}

}  // namespace baracuda
