// Chooses how `group_by` sorts its rows on CUDA.

#include "ops/sort/group.h"
#include "ops/sort/tuning/cuda_passes.h"

namespace baracuda {
namespace {

// The bits of a key that are left to the split of each bucket, or -1 if splits do not suit.
int low_bits_of_splits(const SortKeys& keys) {
  // Each bucket takes a block, so they have to be few or large.
  constexpr int64_t kFewBuckets = 1024, kLargeBucket = 4096, kOneWave = 128;
  const uint32_t last = most(keys.limit, 1) - 1;
  const int bits = std::bit_width(last);
  if (bits <= kMaxSplitBits) return 0;
  const int most_bits = least<int>(32 - std::bit_width(keys.length - 1u), kMaxSplitBits);
  const int for_large_buckets = std::bit_width(uint64_t(last * kLargeBucket / keys.length));
  // More buckets have few enough chunks to wait for each other, but too few bins would collide.
  constexpr int kBitsOfFewChunks = kMaxSplitTileBits + 4, kFewestBits = 4;
  const int for_few_chunks = bits - std::bit_width((keys.length - 1u) >> kBitsOfFewChunks);
  const int half = ceil_div(bits, 2), for_high_bits = bits - Buckets::kMaxHighBits;
  const int wanted = for_few_chunks >= kFewestBits ? least(half, for_few_chunks) : half;
  const int for_busy_blocks =
      least<int>(for_large_buckets, std::bit_width(uint64_t(last * keys.rows / kOneWave)));
  const int low_bits = least(std::max({wanted, for_busy_blocks, for_high_bits}), most_bits);
  const bool pays =
      low_bits >= for_large_buckets || keys.rows * ((last >> low_bits) + 1) <= kFewBuckets;
  // The split of the buckets has a tally for each group.
  const bool fits = low_bits >= for_high_bits && keys.limit <= uint32_t(keys.length);
  return pays && fits ? low_bits : -1;
}

// A larger tile has longer stretches, and a smaller one is done sooner.
int tile_bits_for(const SortKeys& keys, const Device& device) {
  constexpr int kMinTileBits = 11;
  const uint64_t for_each_multiprocessor = keys.rows * keys.length / device.multiprocessors;
  return std::clamp(int(std::bit_width(for_each_multiprocessor)) - 1, kMinTileBits,
                    kMaxSplitTileBits);
}

int64_t tiles_per_row(const SortKeys& keys, int tile_bits) {
  return ((keys.length - 1) >> tile_bits) + 1;
}

// The tiles' bits for a split at once, or 0 if it does not suit. Each tile reads all the tallies of
// its row, so only those that have few can be smaller.
int tile_bits_at_once(const SortKeys& keys, int bins, const Device& device) {
  constexpr int64_t kMaxTallies = 32 * 1024;
  constexpr int kMinTileBits = 10;
  for (int bits = kMinTileBits; device.cooperates && bits <= Split::kMaxTileBitsAtOnce; ++bits) {
    const int64_t tiles = tiles_per_row(keys, bits);
    const int64_t most_tallies = kMaxTallies >> (Split::kMaxTileBitsAtOnce - bits);
    if (keys.rows * tiles <= device.multiprocessors && tiles * bins <= most_tallies) return bits;
  }
  return 0;
}

void lay_out_split(GroupPlan& plan, Workspace& workspace, const Device& device) {
  const SortKeys& keys = plan.keys;
  Split& split = plan.split;
  split.bins = keys.limit + 1;
  const int bits_at_once = tile_bits_at_once(keys, split.bins, device);
  split.is_at_once = bits_at_once > 0;
  split.tile_bits = split.is_at_once ? bits_at_once : tile_bits_for(keys, device);
  split.tiles_per_row = Divider(tiles_per_row(keys, split.tile_bits));
  split.tallies = Tallies::take(keys.rows * split.tiles_per_row.divisor, split.bins, workspace);
  if (!split.is_at_once && keys.limit <= Split::kMaxGroupsInBytes)
    split.bin_bytes = workspace.take<uint32_t>(int64_t{split.tallies.tiles} << split.tile_bits);
}

void lay_out_bucket_split(GroupPlan& plan, int low_bits, Workspace& workspace,
                          const Device& device) {
  const SortKeys& keys = plan.keys;
  BucketSplit& split = plan.bucket_split;
  // The windows' pairs go where the words were.
  const int64_t key_bytes = plan.windows.count > 0 ? sizeof(uint64_t) : sizeof(uint32_t);
  split.words = workspace.take_vectors<uint32_t>(keys.rows * keys.length * key_bytes);
  plan.windows.pairs = reinterpret_cast<uint64_t*>(split.words);
  split.place_bits = std::bit_width(keys.length - 1u);
  split.tiles_ahead = device.multiprocessors;

  // While a tile is sorted, a word holds both a key and its position.
  const uint32_t last_bucket = Buckets::count_for(keys.limit, low_bits) - 1;
  const int tile_bits =
      least<int>(tile_bits_for(keys, device), 32 - low_bits - std::bit_width(last_bucket));
  // Longer chunks cut fewer buckets in two. The most bins leave no room for the longest.
  const int halvings = most<int>(kMaxSplitTileBits - 1 - tile_bits, low_bits == kMaxSplitBits);
  const int chunk_length = BucketSplit::kMaxChunkLength * (low_bits == 0 ? 2 : 1) >> halvings;
  split.buckets = Buckets::take(keys.rows, keys.length, keys.limit, low_bits, tile_bits,
                                chunk_length, workspace);
  if (low_bits == 0) return;
  split.tallies = Tallies::take(split.buckets.chunks(), 1 << low_bits, workspace);
  split.second_try_blocks = least<int64_t>(split.buckets.chunks(), 2 * device.multiprocessors);
  split.pending = workspace.take<uint32_t>((1 + split.buckets.chunks()) * sizeof(uint32_t));
}

void lay_out_passes(GroupPlan& plan, Workspace& workspace) {
  plan.passes.gives_places = true;
  plan.passes.places[0] = plan.groups.order;
  cut_digits(plan.passes, 1, std::bit_width(plan.keys.limit - 1), Passes::kMaxDigitBits);
  take_buffers(plan.passes, plan.keys, plan.windows, workspace);
  plan.windows.pairs = reinterpret_cast<uint64_t*>(plan.passes.words[1]);
}

}  // namespace

void tune_for_cuda(GroupPlan& plan, Workspace& workspace, const Device& device) {
  using Kernel = GroupPlan::Kernel;
  const SortKeys& keys = plan.keys;
  if (keys.length <= kMaxShortSort) {
    // Each bin costs about as much as a key.
    const int most_bins = least(keys.length / 2, GroupPlan::kMaxCountedBins);
    plan.kernel = plan.groups.num_groups < most_bins ? Kernel::kCountedRows : Kernel::kPackedRows;
    return;
  }
  const int low_bits = low_bits_of_splits(keys);
  if (low_bits == 0) {
    // A split's tile writes to all of the row, which gets slower the more pages that has. But it
    // also writes the inverse of its own places.
    constexpr int kLongRow = 3 << 24;
    const bool gathers = keys.length > kLongRow && !plan.needs_inverse;
    plan.kernel = gathers ? Kernel::kGatheredBuckets : Kernel::kSplit;
    return gathers ? lay_out_bucket_split(plan, 0, workspace, device)
                   : lay_out_split(plan, workspace, device);
  }

  if (plan.needs_inverse) plan.windows = cut_windows(keys, device);
  plan.windows.places = plan.groups.order;
  if (plan.windows.is_sorted_twice) {
    plan.windows.pane_places =
        workspace.take_vectors<uint16_t>(keys.rows * keys.length * sizeof(uint16_t));
  }
  plan.kernel = low_bits > 0 ? Kernel::kSplitBuckets : Kernel::kByDigit;
  low_bits > 0 ? lay_out_bucket_split(plan, low_bits, workspace, device)
               : lay_out_passes(plan, workspace);
  const int64_t uncleared = workspace.used();
  if (low_bits < 0) take_tables(plan.passes, keys, workspace, device);
  take_sizes(plan.windows, keys, workspace);
  plan.cleared = workspace.since(uncleared);
}

}  // namespace baracuda
