// Chooses how `group_by` sorts its rows on CUDA.

#include "ops/sort/group.h"
#include "ops/sort/tuning/cuda_passes.h"

namespace baracuda {
namespace {

// The bits of a key that a first split leaves to a second, or -1 if splits do not suit.
int low_bits_of_splits(const SortKeys& keys) {
  // Each bucket takes a block, so they have to be few or large.
  constexpr int64_t kFewBuckets = 1024, kLargeBucket = 4096;
  const uint32_t last = most(keys.limit, 1) - 1;
  const int bits = std::bit_width(last);
  if (bits <= Split::kMaxDigitBits) return 0;
  const int most_bits = least<int>(32 - std::bit_width(keys.length - 1u), Split::kMaxDigitBits);
  const int for_large_buckets = std::bit_width(uint64_t(last * kLargeBucket / keys.length));
  const int low_bits = least(most(ceil_div(bits, 2), for_large_buckets), most_bits);
  const bool pays =
      low_bits >= for_large_buckets || keys.rows * ((last >> low_bits) + 1) <= kFewBuckets;
  // The second split has a tally for each group.
  const bool fits = bits - low_bits <= Split::kMaxDigitBits && keys.limit <= uint32_t(keys.length);
  return pays && fits ? low_bits : -1;
}

void lay_out_splits(GroupPlan& plan, int low_bits, Workspace& workspace, const Device& device) {
  const SortKeys& keys = plan.keys;
  plan.num_splits = low_bits > 0 ? 2 : 1;
  Split &first = plan.splits[0], &last = plan.splits[plan.num_splits - 1];
  first = Split::first({keys.data, keys.width, keys.limit, keys.rows, keys.length}, keys.length,
                       low_bits, device);
  if (low_bits > 0) {
    // The windows' pairs go where the words were.
    const int64_t key_bytes = plan.windows.count > 0 ? sizeof(uint64_t) : sizeof(uint32_t);
    first.sorted = workspace.take_vectors<uint32_t>(keys.rows * keys.length * key_bytes);
    plan.windows.pairs = reinterpret_cast<uint64_t*>(first.sorted);
    first.buckets.starts = workspace.take_vectors<uint32_t>(first.starts_bytes());
    // Longer chunks cut fewer buckets in two.
    first.buckets.chunk_bits = least(first.tile_bits + 1, Split::kMaxTileBits);
    last = first.second();
  }
  last.counts = plan.groups.counts;
  last.num_groups = plan.groups.num_groups;
  last.counted = keys.limit;
  last.sorted = reinterpret_cast<uint32_t*>(plan.groups.order);
  first.tallies = last.tallies =
      workspace.take_vectors<Vector>(most(first.tallies_bytes(), last.tallies_bytes()));
}

}  // namespace

void tune_for_cuda(GroupPlan& plan, Workspace& workspace, const Device& device) {
  if (plan.keys.length <= kMaxShortSort) {
    // Each bin costs about as much as a key.
    const int most_bins = least(plan.keys.length / 2, GroupPlan::kMaxCountedBins);
    const bool is_counted = plan.groups.num_groups < most_bins;
    plan.kernel = is_counted ? GroupPlan::Kernel::kCountedRows : GroupPlan::Kernel::kPackedRows;
    return;
  }
  const SortKeys& keys = plan.keys;
  const int low_bits = low_bits_of_splits(keys);
  // In a single split, a tile writes the inverse of its own places.
  if (plan.needs_inverse && low_bits != 0) plan.windows = cut_windows(keys, device);
  plan.windows.places = plan.groups.order;
  if (plan.windows.is_sorted_twice) {
    plan.windows.pane_places =
        workspace.take_vectors<uint16_t>(keys.rows * keys.length * sizeof(uint16_t));
  }
  plan.kernel = low_bits >= 0 ? GroupPlan::Kernel::kSplits : GroupPlan::Kernel::kByDigit;
  if (low_bits >= 0) {
    lay_out_splits(plan, low_bits, workspace, device);
  } else {
    plan.passes.gives_places = true;
    plan.passes.places[0] = plan.groups.order;
    cut_digits(plan.passes, 1, std::bit_width(keys.limit - 1), Passes::kMaxDigitBits);
    take_buffers(plan.passes, keys, plan.windows, workspace);
    plan.windows.pairs = reinterpret_cast<uint64_t*>(plan.passes.words[1]);
  }
  const int64_t uncleared = workspace.used();
  if (low_bits < 0) take_tables(plan.passes, keys, workspace, device);
  take_sizes(plan.windows, keys, workspace);
  plan.cleared = workspace.since(uncleared);
}

}  // namespace baracuda
