#include "ops/bins/bins.h"

#include "base/require.h"
#include "cuda/sizes.h"

namespace baracuda {
namespace {

using cuda::kWarpSize;

// A larger table would leave too few warps to hide each other's waits. Stored programs rely on this
// limit, so it may only grow.
constexpr int kMaxTableBytes = 32 * 1024;
// A chunk has to pay for its table, and bounds the terms that are added one after the other.
constexpr int64_t kMinChunkLength = 4096, kMaxChunkParts = 64 * 1024, kMaxBucketChunk = 32 * 1024;

// Equal chunks do best in whole waves. Those of an H100 stand for every card's.
constexpr Device kCard;

void lay_out_rounds(BinsPlan& plan, int table_bytes, Workspace& workspace) {
  // Copies fill a table up to the size at which all the blocks still fit.
  constexpr int kCopiesBytes = 8 * 1024;
  // The smallest block has to have a thread for each part of a slice.
  constexpr int kMaxFeatures = 64;
  require(plan.features <= kMaxFeatures, "on CUDA a slice may have ", kMaxFeatures,
          " elements, got ", plan.features);
  Rounds& rounds = plan.rounds;
  int features = Rounds::most_features(is_float(plan.dtype), width_of(plan.dtype));
  while (plan.features % features != 0) --features;
  rounds.parts = plan.features / features;
  const int part_bytes = features * width_of(plan.dtype);
  rounds.loads_whole_parts = common_alignment(plan.data, part_bytes) == part_bytes;
  rounds.copies = std::clamp(kCopiesBytes / table_bytes, 1, ceil_div(kWarpSize, rounds.parts));
  const int warp_bytes = cuda::whole_vectors(rounds.copies * table_bytes);
  rounds.warps = least(BinsPlan::kBlockBytes / warp_bytes, +BinsPlan::kMaxWarps);
  rounds.step = rounds.warps * kWarpSize / rounds.parts;
  const int64_t wave = kCard.resident_blocks(rounds.warps * warp_bytes, Rounds::kBlocks);
  const int64_t waves = ceil_div(int64_t{plan.length} * rounds.parts, wave * kMaxChunkParts);
  plan.cut(least(waves * wave, ceil_div<int64_t>(plan.length, kMinChunkLength)), table_bytes,
           workspace);
}

void lay_out_buckets(BinsPlan& plan, Workspace& workspace) {
  const int low_bits = std::countr_zero(unsigned(plan.table_segments));
  const int64_t wave = kCard.resident_blocks(BinsPlan::kBlockBytes, BinsPlan::kBucketBlocks);
  const int64_t mean = (int64_t{plan.length} << low_bits) / plan.num_segments;
  const int64_t pieces = most<int64_t>(wave / ceil_div(plan.num_segments, plan.table_segments), 1);
  // Half of the buckets of evenly spread ids are a little over their mean.
  const int chunk_length = std::clamp(mean / pieces, kMinChunkLength, kMaxBucketChunk) / 8 * 9;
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
  const int64_t table_bytes = plan.num_segments * slice_bytes;
  if (table_bytes <= kMaxTableBytes) return lay_out_rounds(plan, table_bytes, workspace);
  require(width_of(plan.dtype) == 4 && plan.features <= Records::kMaxFeatures,
          "on CUDA a row of the result may have ", kMaxTableBytes, " bytes, got ", table_bytes,
          ", unless its slices have up to ", Records::kMaxFeatures, " elements of four bytes");
  plan.table_segments = BinsPlan::bucket_segments(plan.features);
  const int max_segments = plan.table_segments << Buckets::kMaxHighBits;
  require(plan.num_segments <= max_segments, "on CUDA there may be ", max_segments,
          " segments of such slices, got ", plan.num_segments);
  plan.kernel = BinsPlan::Kernel::kBuckets;
  lay_out_buckets(plan, workspace);
  plan.cut(plan.buckets.chunks_per_row.divisor, plan.table_segments * slice_bytes, workspace);
}

}  // namespace baracuda
