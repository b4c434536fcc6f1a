// repeat_interleave's gradient on CUDA.
//
// The work is divided by input position. A block's threads form groups, with a lane for each
// feature, and each group walks an equal stretch of the share's slots. A run that ends in another
// stretch is completed by a scan across the groups. There are no atomics on sums, so their order
// follows from the shapes and the counts.

#include "ops/segments/cuda/crossings.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/staged_terms.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kShareThreads;

// A thread's place in its group, and the group's stretch of slots.
struct Walker {
  int lane, group, lanes, groups, slots;
  int first, end;

  // Given a `unit` of slots, a stretch is an odd number of them, so that the stretches start on
  // different banks of shared memory. The first unit starts `lead` slots before the share.
  JB_DEVICE Walker(const SumSegmentsPlan& plan, const Share& share, int unit = 0, int lead = 0)
      : lanes(plan.lanes), groups(plan.by_groups.divisor), slots(share.slots()) {
    uint32_t number = thread_index();
    lane = plan.by_lanes.take_digit(number);
    group = number;
    uint32_t length = plan.by_groups.divide(lead + slots + groups - 1);
    if (unit > 0) length = (ceil_div(length, unit) | 1) * unit;
    const int start = group * length - lead;
    first = least(most(start, 0), slots);
    end = least<int>(start + length, slots);
  }

  JB_DEVICE bool is_last() const { return first < end && end == slots; }

  // Takes the sums of the segment that is open at the end of each stretch, and whether it started
  // there. Adds the earlier stretches' parts of it, and returns the like sums of the one before.
  template <class Sums>
  JB_DEVICE Sums carry(Sums& open, bool is_whole) const {
    __shared__ Sums sums[kThreads];
    __shared__ bool whole[kThreads];
    JB_NO_UNROLL
    for (int distance = lanes;; distance *= 2) {
      sums[thread_index()] = open;
      whole[thread_index()] = is_whole;
      const bool joins = !is_whole && first < end && thread_index() >= distance;
      if (!__syncthreads_or(joins)) break;
      if (joins) {
        add_into(open, sums[thread_index() - distance]);
        is_whole = whole[thread_index() - distance];
      }
      __syncthreads();
    }
    return group > 0 ? sums[thread_index() - lanes] : Sums{};
  }
};

template <class T>
JB_DEVICE const T* first_term(const SumSegmentsPlan& plan, const Share& share) {
  const int64_t slot = share.row * plan.partition.size + share.begin;
  return reinterpret_cast<const T*>(plan.source) + slot * plan.features;
}

template <class T>
JB_DEVICE T* first_result(const SumSegmentsPlan& plan, const Share& share) {
  const int64_t slice = share.row * plan.partition.runs + share.first_run;
  return reinterpret_cast<T*>(plan.result) + slice * plan.features;
}

// For slices that are narrow or not aligned. The piece goes through shared memory, where each run's
// sum takes the place of its last term.
template <class T, bool kOneFeature>
JB_DEVICE void sum_staged_share(const SumSegmentsPlan& plan, const Share& share, uint32_t part,
                                int stage_offset) {
  using Sum = Accumulator<T>;
  const Crossings crossings(plan, share, part);
  if (share.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, share);
  __pipeline_commit();

  const int64_t skipped = int64_t{part} * plan.lanes;
  const int lanes = static_cast<int>(least(plan.features - skipped, plan.lanes));
  using Terms = std::conditional_t<kOneFeature, PackedTerms<T>, StridedTerms<T>>;
  const Terms terms(plan, first_term<T>(plan, share) + skipped, share.slots(), lanes, stage_offset);
  const Walker walker(plan, share, Terms::kUnit, terms.lead());
  finish_spans</*kLeft=*/1>();
  map.build();
  crossings.record();
  if (!kOneFeature && plan.num_parts.divisor > 1) {
    // Each slice's part starts in a sector that another block writes too. Writing part of a
    // sector is slow unless the cache has it.
    const T* result = first_result<T>(plan, share) + skipped;
    JB_NO_UNROLL
    for (int i = crossings.first_slice() + thread_index(); i < crossings.end_slice();
         i += kThreads) {
      prefetch_sector(result + i * plan.features);
    }
  }
  finish_spans();

  // The open segments come first, so that every sum that the walk closes is complete.
  const int closed = map.last_start(walker.first, walker.end);
  Pack<Sum, 1> open = {terms.sum(closed, walker.end)};
  const Sum sum = walker.carry(open, closed > walker.first)[0];
  const int64_t feature = skipped + walker.lane;
  const bool has_feature = kOneFeature || walker.lane < lanes;
  if (has_feature && walker.first < crossings.inherited() && crossings.inherited() <= closed) {
    crossings.inherited_sums<Sum>()[feature] = sum + terms.sum(walker.first, crossings.inherited());
  }
  terms.close(walker.first, closed, sum);
  if (has_feature && walker.is_last()) {
    if (Sum* partial = crossings.last_sums<Sum>()) partial[feature] = open[0];
    // Unlike an assignment, this may alias the vectors that `close` stored.
    const T last = from_accumulator<T>(open[0]);
    memcpy(terms.at(walker.slots - 1), &last, sizeof(T));
  }
  __syncthreads();

  T* result = first_result<T>(plan, share) + feature;
  const int groups = kOneFeature ? kThreads : walker.groups;
  const int end = walker.group < groups && has_feature ? crossings.end_slice() : 0;
  const int first = crossings.first_slice();
  const int place =
      kOneFeature ? (walker.group - warp_skew(result + first)) & (kThreads - 1) : walker.group;
  result += (first + place) * (kOneFeature ? 1 : plan.features);
  const int64_t stride = kOneFeature ? kThreads : groups * plan.features;
  const auto sum_of = [&](int slice) {
    const int last = map.last_slot(slice);
    const auto bits = load<Bits<sizeof(T)>>(terms.at(most(last, 0)));
    return bit_cast<T>(last == SlotMap::kNone ? decltype(bits){0} : bits);
  };
  constexpr int kBatch = 8;
  int slice = first + place;
  JB_NO_UNROLL
  for (; slice + (kBatch - 1) * groups < end; slice += kBatch * groups) {
    T batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) batch[k] = sum_of(slice + k * groups);
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, result += stride) *result = batch[k];
  }
  JB_NO_UNROLL
  for (; slice < end; slice += groups, result += stride) *result = sum_of(slice);
}

template <class T, bool kOneFeature>
__global__ void __launch_bounds__(kThreads, 8)
    sum_staged_slices(const __grid_constant__ SumSegmentsPlan plan, int stage_offset) {
  uint32_t number = blockIdx.x;
  const uint32_t part = kOneFeature ? 0 : plan.num_parts.take_digit(number);
  for_each_share(plan.partition, number, [&](const Share& share) {
    sum_staged_share<T, kOneFeature>(plan, share, part, stage_offset);
  });
}

// For slices of whole, aligned vectors, wide enough that a group's own accesses are coalesced.
template <class T>
__global__ void __launch_bounds__(kThreads, 6)
    sum_wide_slices(const __grid_constant__ SumSegmentsPlan plan, int items_offset) {
  constexpr int kSize = segment_vector_size(sizeof(T));
  using Sum = Accumulator<T>;
  using Sums = Pack<Sum, kSize>;
  using Terms = Pack<T, kSize>;
  uint32_t number = blockIdx.x;
  const uint32_t part = plan.num_parts.take_digit(number);
  const Share share = find_share(plan.partition, number);
  const Crossings crossings(plan, share, part);
  if (share.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, share);
  finish_spans();
  map.build();
  crossings.record();
  map.rank_segments();
  uint16_t* items = reinterpret_cast<uint16_t*>(dynamic_shared() + items_offset);
  map.for_each_segment([&](int rank, uint32_t item) { items[rank] = item; });
  __syncthreads();

  // Lanes past the last feature repeat it, which needs no branch and writes the same values again.
  const Walker walker(plan, share);
  const int64_t feature =
      least((int64_t{part} * plan.lanes + walker.lane) * kSize, plan.features - kSize);
  T* const result = first_result<T>(plan, share) + feature;
  const auto write = [&](int rank, const Sums& sums) {
    const uint32_t item = items[rank];
    if (item < SlotMap::kPadding) store_global(result + item * plan.features, rounded<T>(sums));
  };
  // The first segment has to wait for the earlier stretches' part of it.
  __shared__ Sums first_sums[kThreads];
  const int first_rank = map.rank_at(walker.first);
  int rank = first_rank;
  Sums open = {};

  constexpr int kBatch = 8;
  const T* term = first_term<T>(plan, share) + walker.first * plan.features + feature;
  JB_NO_UNROLL
  for (int slot = walker.first; slot < walker.end; slot += kBatch) {
    const int left = least(walker.end - slot, kBatch);
    Bits<sizeof(Terms)> batch[kBatch] = {};
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, term += plan.features) {
      if (k < left) batch[k] = load<Bits<sizeof(Terms)>>(term);
    }
    const uint32_t starts = map.starts_after(slot) & ((1u << left) - 1);
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      add_into(open, bit_cast<Terms>(batch[k]));
      if (!(starts >> k & 1)) continue;
      if (rank == first_rank) {
        first_sums[thread_index()] = open;
      } else {
        write(rank, open);
      }
      ++rank;
      open = {};
    }
  }

  Sums carried = walker.carry(open, rank != first_rank);
  const auto finish = [&](Sum* partial, int rank, const Sums& sums) {
    if (!partial) return write(rank, sums);
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) partial[feature + i] = sums[i];
  };
  if (rank != first_rank) {
    add_into(carried, first_sums[thread_index()]);
    const bool is_inherited = walker.first < crossings.inherited();
    finish(is_inherited ? crossings.inherited_sums<Sum>() : nullptr, first_rank, carried);
  }
  if (walker.is_last()) finish(crossings.last_sums<Sum>(), rank, open);
  const int end = walker.group < walker.groups ? crossings.end_slice() : 0;
  JB_NO_UNROLL
  for (int slice = crossings.first_slice() + walker.group; slice < end; slice += walker.groups) {
    if (map.last_slot(slice) == SlotMap::kNone)
      store_global(result + slice * plan.features, Terms{});
  }
}

template <class T>
void launch_sums(const SumSegmentsPlan& plan, cudaStream_t stream) {
  const Partition& partition = plan.partition;
  const int map_bytes = SlotMap::shared_bytes(partition);
  if (plan.staged) {
    launch<kThreads>(plan.features == 1 ? sum_staged_slices<T, true> : sum_staged_slices<T, false>,
                     plan.num_blocks,
                     map_bytes + stage_bytes(partition.max_slots() * plan.stage_pitch), stream,
                     plan, map_bytes);
  } else {
    launch<kThreads>(sum_wide_slices<T>, plan.num_blocks,
                     map_bytes + partition.max_segments() * sizeof(uint16_t), stream, plan,
                     map_bytes);
  }
  launch_crossings<T>(plan, stream);
}

}  // namespace

void run(const SumSegmentsPlan& plan, cudaStream_t stream) {
  if (plan.num_blocks == 0) return;
  tabulate_chunks(plan.partition, stream);
  visit_summand(plan.dtype, [&]<class T>(T) { launch_sums<T>(plan, stream); });
}

}  // namespace baracuda::cuda
