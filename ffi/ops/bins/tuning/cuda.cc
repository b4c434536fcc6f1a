#include "ops/bins/bins.h"

#include <limits>

#include "base/require.h"
#include "cuda/sizes.h"

namespace baracuda {
namespace {

using cuda::kWarpSize;

// A larger table would leave too few warps to hide each other's waits. Stored programs rely on this
// limit, so it may only grow.
constexpr int kMaxTableBytes = 32 * 1024;
// A chunk has to pay for its table, and bounds the terms that are added one after the other.
constexpr int64_t kMinChunkLength = 4096, kMaxChunkParts = 64 * 1024;

// Equal chunks do best in whole waves. Those of an H100 stand for every card's.
constexpr Device kCard;

int warps_with_tables(int bytes_each) {
  return least(BinsPlan::kBlockBytes / bytes_each, +BinsPlan::kMaxWarps);
}

void lay_out_rounds(BinsPlan& plan, int table_bytes, Workspace& workspace) {
  // Copies fill a table up to this size. More would cost more to add up than they save.
  constexpr int kCopiesBytes = 4 * 1024;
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
  plan.warps = warps_with_tables(warp_bytes);
  rounds.step = plan.warps * kWarpSize / rounds.parts;
  const int64_t wave = kCard.resident_blocks(plan.warps * warp_bytes, Rounds::kBlocks);
  const int64_t waves = ceil_div(int64_t{plan.length} * rounds.parts, wave * kMaxChunkParts);
  plan.cut(least(waves * wave, ceil_div<int64_t>(plan.length, kMinChunkLength)), table_bytes,
           workspace);
}

// The slices in each chunk of a bucket, if the ids are evenly spread. A wave of blocks takes about
// as long when it is nearly empty, so the chunks are cut to fill some waves.
int64_t mean_bucket_chunk(const BinsPlan& plan, int64_t min_length) {
  // A block's start and end take as long as so many slices.
  constexpr int64_t kOverhead = 10000, kTries = 3;
  const int64_t wave = kCard.resident_blocks(BinsPlan::kBlockBytes, BinsPlan::kBucketBlocks);
  const int64_t buckets = ceil_div(plan.num_segments, plan.table_segments);
  const int64_t mean = ceil_div(int64_t{plan.length} * plan.table_segments, plan.num_segments);
  const int64_t fewest_waves = ceil_div(buckets * ceil_div(mean, kMaxChunkParts), wave);
  int64_t best = 0, best_time = std::numeric_limits<int64_t>::max();
  for (int64_t waves = fewest_waves; waves < fewest_waves + kTries; ++waves) {
    const int64_t length = most(mean / (waves * wave / buckets), min_length);
    if (const int64_t time = waves * (length + kOverhead); time < best_time) {
      best = length;
      best_time = time;
    }
  }
  return best;
}

// The bits of a bucket's segments if its table leaves a block all its warps.
int bits_of_small_table(int features) {
  constexpr uint32_t kBins = BinsPlan::kBlockBytes / BinsPlan::kMaxWarps / sizeof(uint32_t);
  return std::bit_width(kBins / features) - 1;
}

// One doubling of the tables pays for halving the buckets. Any other costs too many warps, and is
// left until the buckets run out.
int bits_of_table(const BinsPlan& plan) {
  const int small = bits_of_small_table(plan.features);
  // The largest table fills a block. Stored programs rely on this limit, so it may only grow.
  const int largest = small + std::countr_zero(unsigned{BinsPlan::kMaxWarps});
  const int max_segments = 1 << (largest + Buckets::kMaxHighBits);
  require(plan.num_segments <= max_segments, "on CUDA there may be ", max_segments,
          " segments of such slices, got ", plan.num_segments);
  const int needed = int(std::bit_width(plan.num_segments - 1u)) - Buckets::kMaxHighBits;
  return needed < small ? small : most(needed, small + 1);
}

void lay_out_buckets(BinsPlan& plan, Workspace& workspace) {
  const int low_bits = bits_of_table(plan);
  plan.table_segments = 1 << low_bits;
  const int table_bytes = plan.bins() * sizeof(uint32_t);
  plan.warps = warps_with_tables(table_bytes);
  const int64_t min_length = kMinChunkLength << (low_bits - bits_of_small_table(plan.features));
  // Half of the buckets of evenly spread ids are a little over their mean.
  const int chunk_length = mean_bucket_chunk(plan, min_length) / 8 * 9;
  plan.buckets = Buckets::take(plan.rows, plan.length, plan.num_segments, low_bits,
                               Records::kTileBits, chunk_length, workspace);
  const int64_t slices = plan.rows * plan.length;
  plan.records.words = workspace.take_vectors<uint32_t>(slices * Records::words_for(plan.features) *
                                                        sizeof(uint32_t));
  if (!Records::holds_id(plan.features))
    plan.records.ids = workspace.take_vectors<uint16_t>(slices * sizeof(uint16_t));
  plan.cut(plan.buckets.chunks_per_row.divisor, table_bytes, workspace);
  plan.bucket_tables = workspace.take<BucketTable>(plan.num_chunks() * sizeof(BucketTable));
}

}  // namespace

void tune_for_cuda(BinsPlan& plan, Workspace& workspace) {
  const int64_t table_bytes = int64_t{plan.num_segments} * plan.features * width_of(plan.dtype);
  if (table_bytes <= kMaxTableBytes) return lay_out_rounds(plan, table_bytes, workspace);
  require(width_of(plan.dtype) == 4 && plan.features <= Records::kMaxFeatures,
          "on CUDA a row of the result may have ", kMaxTableBytes, " bytes, got ", table_bytes,
          ", unless its slices have up to ", Records::kMaxFeatures, " elements of four bytes");
  plan.kernel = BinsPlan::Kernel::kBuckets;
  lay_out_buckets(plan, workspace);
}

}  // namespace baracuda
