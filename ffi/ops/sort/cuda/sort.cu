// `unique` and `group_by` on CUDA: the choice among their kernels, and the plainest of those.
//
// There, a block copies a tile of whole rows to shared memory, sorts each row there, and encodes
// the tile as it would for unique_consecutive. So global memory sees one read of the keys and one
// write of the results, where a sort of its own would pass over the keys several times.

#include "cuda/chained_tiles.cuh"
#include "cuda/encode_elements.h"
#include "cuda/packed_rows.cuh"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/row_sorter.cuh"

namespace baracuda::cuda {
namespace {

template <class Key, bool kMasked>
__global__ void __launch_bounds__(kKeyTileThreads, 4)
    sort_packed_rows(const __grid_constant__ SortPlan plan) {
  encode_packed_tile<Key, kMasked>(plan, plan.rows_per_tile, plan.heads_per_round,
                                   [&](int64_t first_row, int rows, int begin) {
                                     RowSorter<Key, kMasked>::sort(plan, first_row, rows, begin);
                                   });
}

void launch_network(const SortPlan& plan, const Stream& stream) {
  SortPlan without_places = plan;
  without_places.index = without_places.inverse = nullptr;
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    visit_flag(plan.where != nullptr, [&]<bool kMasked>(std::bool_constant<kMasked>) {
      stream.launch<sort_packed_rows<Key, kMasked>, kKeyTileThreads>(
          ceil_div(plan.rows, plan.rows_per_tile),
          RunHeads<Key, kMasked>::shared_bytes(plan.heads_per_round), without_places);
    });
  });
  if (plan.needs_places()) launch_find_slots(plan, stream);
}

// The keys that a mask left out come last, and are in no run.
struct AsSorted {
  const Passes::RowState* rows;
  const int32_t* places;
  int length;
  bool scatters_inverse;

  JB_DEVICE int keys_in(const Link& link) const {
    if (scatters_inverse && places && thread_index() == 0)
      prefetch_span(places + link.start, link.elements * sizeof(int32_t));
    return least(most<int>(length - rows[link.row].left_out - link.column, 0), link.elements);
  }
  JB_DEVICE int place(const Link& link, int i) const { return __ldg(places + link.start + i); }
  JB_DEVICE int place_in_inverse(const Link& link, int i) const {
    return scatters_inverse ? place(link, i) : link.column + i;
  }
};

template <class Key>
__global__ void __launch_bounds__(kKeyTileThreads, 6)
    encode_sorted_tiles(const __grid_constant__ TiledEncoding sorted, AsSorted arrangement,
                        const uint32_t* verdict) {
  if (is_needless(verdict)) return;
  encode_chained_tile<Key, false>(sorted, arrangement);
}

void launch_encoder(const SortPlan& plan, const Stream& stream) {
  const Passes& passes = plan.passes;
  const bool scatters_inverse = plan.windows.count == 0;
  if (!passes.gives_words) {
    const KeyPlaces places = {passes.places[0], passes.rows ? &passes.rows->left_out : nullptr,
                              sizeof(Passes::RowState) / sizeof(uint32_t), scatters_inverse,
                              plan.census.verdict()};
    return launch_encode_elements(plan, places, plan.workspace, stream);
  }
  TiledEncoding sorted = plan;
  sorted.keys = passes.words[0];
  sorted.where = nullptr;
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    stream.launch<encode_sorted_tiles<Key>, kKeyTileThreads>(
        int64_t{plan.num_tiles} + plan.num_padders,
        RunHeads<Key, false>::shared_bytes(plan.heads_per_round), sorted,
        AsSorted{passes.rows, passes.places[0], plan.length, scatters_inverse},
        plan.census.verdict());
  });
}

// Narrow keys cannot reach all the groups.
void clear_unreached_counts(const GroupPlan& plan, const Stream& stream) {
  const Groups& groups = plan.groups;
  if (plan.keys.limit < uint32_t(groups.num_groups))
    stream.clear(groups.counts, plan.keys.rows * groups.num_groups * sizeof(int32_t));
}

}  // namespace

void run(const SortPlan& plan, const Stream& stream) {
  switch (plan.kernel) {
    case SortPlan::Kernel::kPackedRows:
      return launch_network(plan, stream);
    case SortPlan::Kernel::kHashedRows:
      return launch_hashed_rows(plan, stream);
    case SortPlan::Kernel::kPackedByDigits:
      return launch_packed_rows(plan, stream);
    case SortPlan::Kernel::kByDigit:
      stream.clear(plan.cleared.data, plan.cleared.bytes);
      launch_census(plan, plan.census, stream);
      launch_passes(plan.sort_keys(), plan.passes, {}, stream);
      launch_encoder(plan, stream);
      return launch_unsort(plan.sort_keys(), plan.windows, plan.inverse, plan.inverse, stream);
    default:
      no_such_kernel();
  }
}

void run(const GroupPlan& plan, const Stream& stream) {
  if (plan.cleared.bytes > 0) stream.clear(plan.cleared.data, plan.cleared.bytes);
  Groups direct = plan.groups;
  if (plan.windows.count > 0) direct.inverse = nullptr;
  switch (plan.kernel) {
    case GroupPlan::Kernel::kCountedRows:
      return launch_counted_rows(plan, stream);
    case GroupPlan::Kernel::kSplit:
      clear_unreached_counts(plan, stream);
      return launch_split(plan, stream);
    case GroupPlan::Kernel::kGatheredBuckets:
      clear_unreached_counts(plan, stream);
      launch_buckets(plan.keys, plan.bucket_split, stream);
      return launch_gather(plan.bucket_split, direct, stream);
    case GroupPlan::Kernel::kSplitBuckets:
      clear_unreached_counts(plan, stream);
      launch_buckets(plan.keys, plan.bucket_split, stream);
      launch_bucket_split(plan.bucket_split, direct, stream);
      return launch_unsort(plan.keys, plan.windows, nullptr, plan.groups.inverse, stream);
    case GroupPlan::Kernel::kPackedRows:
      return launch_packed_rows(plan, stream);
    case GroupPlan::Kernel::kByDigit:
      launch_passes(plan.keys, plan.passes, direct, stream);
      return launch_unsort(plan.keys, plan.windows, nullptr, plan.groups.inverse, stream);
    default:
      no_such_kernel();
  }
}

}  // namespace baracuda::cuda
