// The reduction of each segment on CUDA. `R` is a reducer.
//
// The work is divided by input position, so long and short segments cost the same. A block's
// threads form groups, with a lane for each feature, and each group walks an equal stretch of the
// portion's slots. A segment that began in an earlier stretch is completed by a segmented scan
// across the groups, and one that began in an earlier piece by `reduce_crossings`.
//
//   slots    a a b b | b b b b | b c c d |
//   group       0         1         2          group 2 closes b, with what 0 and 1 leave open
//
// No state goes through an atomic, so the order in which terms combine follows from the shapes and
// the counts.

#include "ops/segments/cuda/crossings.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/staged_terms.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kPortionThreads;

// A thread's place in its group, and the group's stretch of slots.
struct Walker {
  int lane, group, lanes, groups, slots;
  int first, end;

  // Given a `unit` of slots, a stretch is an odd number of them, so that the stretches start on
  // different banks of shared memory. The first unit starts `lead` slots before the portion.
  JB_DEVICE Walker(const ReduceSegmentsPlan& plan, const Portion& portion, int unit = 0,
                   int lead = 0)
      : lanes(plan.lanes), groups(plan.by_groups.divisor), slots(portion.slots()) {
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

  // A segmented scan over the groups. `open` holds the fragment that is open at the end of this
  // stretch, and `is_whole` says whether it started here. It gains the earlier stretches' parts,
  // and the result is what the group before then has open.
  template <class R, int kSize>
  JB_DEVICE States<R, kSize> carry(States<R, kSize>& open, bool is_whole) const {
    __shared__ alignas(kVectorBytes) States<R, kSize> states[kThreads];
    __shared__ bool whole[kThreads];
    JB_NO_UNROLL
    for (int distance = lanes;; distance *= 2) {
      states[thread_index()] = open;
      whole[thread_index()] = is_whole;
      const bool joins = !is_whole && first < end && thread_index() >= distance;
      if (!__syncthreads_or(joins)) break;
      if (joins) {
        combine_into<R>(open, states[thread_index() - distance]);
        is_whole = whole[thread_index() - distance];
      }
      __syncthreads();
    }
    return group > 0 ? states[thread_index() - lanes] : identities<R, kSize>();
  }
};

template <class T>
JB_DEVICE const T* first_term(const ReduceSegmentsPlan& plan, const Portion& portion) {
  const int64_t slot = portion.row * plan.partition.size + portion.begin;
  return reinterpret_cast<const T*>(plan.source) + slot * plan.features;
}

template <class T>
JB_DEVICE T* first_result(const ReduceSegmentsPlan& plan, const Portion& portion) {
  const int64_t slice = portion.row * plan.partition.segments + portion.first_segment;
  return reinterpret_cast<T*>(plan.result) + slice * plan.features;
}

// For slices that are narrow or not aligned. The piece goes through shared memory, where each
// segment's result takes the place of its last term.
template <class R, bool kOneFeature>
JB_DEVICE void reduce_staged_portion(const ReduceSegmentsPlan& plan, const Portion& portion,
                                     uint32_t part, int stage_offset) {
  using T = typename R::Term;
  using State = typename R::State;
  const Crossings crossings(plan, portion, part);
  if (portion.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, portion);
  __pipeline_commit();

  const int64_t skipped = int64_t{part} * plan.lanes;
  const int lanes = static_cast<int>(least(plan.features - skipped, plan.lanes));
  using Terms = std::conditional_t<kOneFeature, PackedTerms<R>, StridedTerms<R>>;
  const Terms terms(plan, first_term<T>(plan, portion) + skipped, portion.slots(), lanes,
                    stage_offset);
  const Walker walker(plan, portion, Terms::kUnit, terms.lead());
  finish_spans</*kLeft=*/1>();
  map.build();
  crossings.record();
  if (!kOneFeature && plan.num_parts.divisor > 1) {
    // Each slice's part starts in a sector that another block writes too. Writing part of a
    // sector is slow unless the cache has it.
    const T* result = first_result<T>(plan, portion) + skipped;
    JB_NO_UNROLL
    for (int i = crossings.first_slice() + thread_index(); i < crossings.end_slice();
         i += kThreads) {
      prefetch_sector(result + i * plan.features);
    }
  }
  finish_spans();

  // The open fragments come first, so that every result that the walk closes is complete.
  const int closed = map.last_start(walker.first, walker.end);
  States<R, 1> open = {terms.reduce(closed, walker.end)};
  const State state = walker.carry<R>(open, closed > walker.first)[0];
  const int64_t feature = skipped + walker.lane;
  const bool has_feature = kOneFeature || walker.lane < lanes;
  if (has_feature && walker.first < crossings.inherited() && crossings.inherited() <= closed) {
    crossings.inherited_states<State>()[feature] =
        R::combine(state, terms.reduce(walker.first, crossings.inherited()));
  }
  terms.close(walker.first, closed, state);
  if (has_feature && walker.is_last()) {
    if (State* partial = crossings.last_states<State>()) partial[feature] = open[0];
    // Unlike an assignment, this may alias the vectors that `close` stored.
    const T last = R::finish(open[0]);
    memcpy(terms.at(walker.slots - 1), &last, sizeof(T));
  }
  __syncthreads();

  T* result = first_result<T>(plan, portion) + feature;
  const int groups = kOneFeature ? kThreads : walker.groups;
  const int end = walker.group < groups && has_feature ? crossings.end_slice() : 0;
  const int first = crossings.first_slice();
  const int place =
      kOneFeature ? (walker.group - warp_skew(result + first)) & (kThreads - 1) : walker.group;
  result += (first + place) * (kOneFeature ? 1 : plan.features);
  const int64_t stride = kOneFeature ? kThreads : groups * plan.features;
  const auto result_of = [&](int slice) {
    const int last = map.last_slot(slice);
    const auto bits = load<Bits<sizeof(T)>>(terms.at(most(last, 0)));
    return bit_cast<T>(last == SlotMap::kNone ? bit_cast<Bits<sizeof(T)>>(R::empty()) : bits);
  };
  constexpr int kBatch = 8;
  int slice = first + place;
  JB_NO_UNROLL
  for (; slice + (kBatch - 1) * groups < end; slice += kBatch * groups) {
    T batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) batch[k] = result_of(slice + k * groups);
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, result += stride) *result = batch[k];
  }
  JB_NO_UNROLL
  for (; slice < end; slice += groups, result += stride) *result = result_of(slice);
}

template <class R, bool kOneFeature>
__global__ void __launch_bounds__(kThreads, 8)
    reduce_staged_slices(const __grid_constant__ ReduceSegmentsPlan plan, int stage_offset) {
  uint32_t number = blockIdx.x;
  const uint32_t part = kOneFeature ? 0 : plan.num_parts.take_digit(number);
  for_each_portion(plan.partition, number, [&](const Portion& portion) {
    reduce_staged_portion<R, kOneFeature>(plan, portion, part, stage_offset);
  });
}

// For slices of whole, aligned vectors, wide enough that a group's own accesses are coalesced.
template <class R>
__global__ void __launch_bounds__(kThreads, 6)
    reduce_wide_slices(const __grid_constant__ ReduceSegmentsPlan plan, int items_offset) {
  using T = typename R::Term;
  using State = typename R::State;
  constexpr int kSize = wide_vector_size(sizeof(T));
  using LaneStates = States<R, kSize>;
  using Terms = Pack<T, kSize>;
  uint32_t number = blockIdx.x;
  const uint32_t part = plan.num_parts.take_digit(number);
  const Portion portion = find_portion(plan.partition, number);
  const Crossings crossings(plan, portion, part);
  if (portion.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, portion);
  finish_spans();
  map.build();
  crossings.record();
  map.rank_fragments();
  uint16_t* items = reinterpret_cast<uint16_t*>(dynamic_shared() + items_offset);
  map.for_each_fragment([&](int rank, uint32_t item) { items[rank] = item; });
  __syncthreads();

  // Lanes past the last feature repeat it, which needs no branch and writes the same values again.
  const Walker walker(plan, portion);
  const int64_t feature =
      least((int64_t{part} * plan.lanes + walker.lane) * kSize, plan.features - kSize);
  T* const result = first_result<T>(plan, portion) + feature;
  const auto write = [&](int rank, const LaneStates& states) {
    const uint32_t item = items[rank];
    if (item < SlotMap::kPadding) store_global(result + item * plan.features, finished<R>(states));
  };
  // The first fragment has to wait for the earlier stretches' part of it.
  __shared__ LaneStates first_states[kThreads];
  const int first_rank = map.rank_at(walker.first);
  int rank = first_rank;
  LaneStates open = identities<R, kSize>();
  const auto empty = bit_cast<Bits<sizeof(Terms)>>(filled<kSize>(R::empty()));

  constexpr int kBatch = 8;
  const T* term = first_term<T>(plan, portion) + walker.first * plan.features + feature;
  JB_NO_UNROLL
  for (int slot = walker.first; slot < walker.end; slot += kBatch) {
    const int left = least(walker.end - slot, kBatch);
    Bits<sizeof(Terms)> batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, term += plan.features) {
      batch[k] = empty;
      if (k < left) batch[k] = load<Bits<sizeof(Terms)>>(term);
    }
    const uint32_t starts = map.starts_after(slot) & ((1u << left) - 1);
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      combine_into<R>(open, bit_cast<Terms>(batch[k]));
      if (!(starts >> k & 1)) continue;
      if (rank == first_rank) {
        first_states[thread_index()] = open;
      } else {
        write(rank, open);
      }
      ++rank;
      open = identities<R, kSize>();
    }
  }

  LaneStates carried = walker.carry<R>(open, rank != first_rank);
  const auto finish = [&](State* partial, int rank, const LaneStates& states) {
    if (!partial) return write(rank, states);
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) partial[feature + i] = states[i];
  };
  if (rank != first_rank) {
    combine_into<R>(carried, first_states[thread_index()]);
    const bool is_inherited = walker.first < crossings.inherited();
    finish(is_inherited ? crossings.inherited_states<State>() : nullptr, first_rank, carried);
  }
  if (walker.is_last()) finish(crossings.last_states<State>(), rank, open);
  const int end = walker.group < walker.groups ? crossings.end_slice() : 0;
  JB_NO_UNROLL
  for (int slice = crossings.first_slice() + walker.group; slice < end; slice += walker.groups) {
    if (map.last_slot(slice) == SlotMap::kNone) store_global(result + slice * plan.features, empty);
  }
}

template <class R>
void launch(const ReduceSegmentsPlan& plan, const Stream& stream) {
  const Partition& partition = plan.partition;
  const int map_bytes = SlotMap::shared_bytes(partition);
  switch (plan.kernel) {
    case ReduceSegmentsPlan::Kernel::kStagedSlices:
      return visit_flag(plan.features == 1, [&]<bool kOneFeature>(std::bool_constant<kOneFeature>) {
        const int shared_bytes = map_bytes + stage_bytes(partition.max_slots() * plan.stage_pitch);
        stream.launch<reduce_staged_slices<R, kOneFeature>, kThreads>(plan.num_blocks, shared_bytes,
                                                                      plan, map_bytes);
      });
    case ReduceSegmentsPlan::Kernel::kWideSlices:
      return stream.launch<reduce_wide_slices<R>, kThreads>(
          plan.num_blocks, map_bytes + partition.max_fragments() * sizeof(uint16_t), plan,
          map_bytes);
    default:
      no_such_kernel();
  }
}

}  // namespace

void run(const ReduceSegmentsPlan& plan, const Stream& stream) {
  tabulate_chunks(plan.partition, stream);
  visit_sum(plan.dtype, [&]<class R>(R) {
    launch<R>(plan, stream);
    launch_crossings<R>(plan, stream);
  });
}

}  // namespace baracuda::cuda
