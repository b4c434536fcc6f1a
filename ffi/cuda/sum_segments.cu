// repeat_interleave's gradient on CUDA.
//
// The work is divided by input position. A block's threads form groups, with a lane for each
// feature, and each group walks an equal stretch of the share's slots. A run that ends in another
// stretch is completed by a scan across the groups, and one that ends in another block by a second
// kernel. There are no atomics on sums, so their order follows from the shapes and the counts.

#include "cuda/shares.cuh"
#include "cuda/spans.cuh"
#include "cuda/sums.cuh"

namespace baracuda::cuda {
namespace {

// A share's segments, and what becomes of each. A run belongs to the piece in which it starts.
struct Segments {
  SlotMap map;
  uint16_t rank_of_slice[kMaxChunkRuns];
  // The slices whose sums this block writes.
  int first_slice, end_slice;
  // Whether the first segment continues a run of an earlier piece, and the run that the last
  // starts.
  bool continues;
  Crossing crossing;

  template <class Record>
  JB_DEVICE int build(const SumSegmentsPlan& plan, const Share& share, bool is_first_part,
                      Record record) {
    const Partition& partition = plan.partition;
    if (thread_index() == 0) {
      first_slice = 0;
      end_slice = share.rows * share.runs;
      continues = false;
      crossing = {};
    }
    const bool is_last_piece = share.piece == partition.num_pieces - 1;
    const int low = share.piece * partition.piece_slots;
    const int high = is_last_piece ? 0 : low + partition.piece_slots;
    const auto see = [&](uint32_t item, int begin, int end) {
      const bool is_run = !(item & SlotMap::kPadding);
      if (begin < low && low <= end) {
        first_slice = is_run ? item + 1 : share.runs;
        continues = is_run && low < end;
      }
      if (begin < high && high <= end && is_run) {
        end_slice = item + (end == high);
        if (low <= begin) {
          crossing = {share.first_run + int(item), partition.piece_of(end - 1) - share.piece};
        }
      }
    };
    const int count = map.build(partition, share, see, [&](uint32_t item, int rank) {
      if (!(item & SlotMap::kPadding)) rank_of_slice[item] = rank;
      record(item, rank);
    });
    if (thread_index() == 0 && is_first_part && share.begin < share.end && share.end == high) {
      plan.crossings[plan.boundary_after(share)] = crossing;
    }
    return count;
  }

  // Where the second kernel expects the sums of a segment, or null if it is a whole run.
  template <class Sum>
  JB_DEVICE Sum* partial_sums(const SumSegmentsPlan& plan, const Share& share, int rank,
                              bool is_last) const {
    const int64_t boundary = plan.boundary_after(share);
    if (rank == 0 && continues) {
      return reinterpret_cast<Sum*>(plan.sums_after) + (boundary - 1) * plan.features;
    }
    if (!is_last || crossing.pieces == 0) return nullptr;
    return reinterpret_cast<Sum*>(plan.sums_before) + boundary * plan.features;
  }
};

// A thread's place in its group, and the group's stretch of slots.
struct Walker {
  int lane, group, lanes, length, slots;
  int first, end;

  JB_DEVICE Walker(const SumSegmentsPlan& plan, const Share& share)
      : lanes(plan.lanes), slots(plan.partition.slots_of(share)) {
    uint32_t number = thread_index();
    lane = plan.by_lanes.take_digit(number);
    group = number;
    // An odd length spreads the groups over shared memory's banks.
    length = plan.by_groups.divide(slots + plan.by_groups.divisor - 1) | plan.staged;
    first = least(group * length, slots);
    end = least(first + length, slots);
  }

  JB_DEVICE bool is_last() const { return first < end && end == slots; }

  // Takes the sums of the segment that is open at the end of each stretch, with its `rank`. Adds
  // the earlier stretches' parts of it, and returns the like sums of the stretch before.
  template <class Sums>
  JB_DEVICE Sums carry(const SlotMap& map, int rank, Sums& open) const {
    __shared__ Sums shared[kThreads];
    for (int distance = 1;; distance *= 2) {
      shared[thread_index()] = open;
      const int earlier = group - distance;
      const bool joins = first < end && earlier >= 0 && map.rank_at((earlier + 1) * length) == rank;
      if (!__syncthreads_or(joins)) break;
      if (joins) add_into(open, shared[thread_index() - distance * lanes]);
      __syncthreads();
    }
    return group > 0 ? shared[thread_index() - lanes] : Sums{};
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

// For slices so narrow that both the terms and the sums go through shared memory.
template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    sum_staged_slices(const __grid_constant__ SumSegmentsPlan plan, int sums_offset) {
  using Sum = Accumulator<T>;
  __shared__ Segments segments;
  const Share share = find_share(plan.partition, blockIdx.x);
  const Walker walker(plan, share);
  const int features = plan.lanes;
  const std::byte* staged =
      start_span({plan.source, plan.source_bytes},
                 reinterpret_cast<const std::byte*>(first_term<T>(plan, share)),
                 walker.slots * features * sizeof(T), dynamic_shared());
  const int count = segments.build(plan, share, true, [](uint32_t, int) {});
  finish_spans();

  Sum* const sums = reinterpret_cast<Sum*>(dynamic_shared() + sums_offset);
  Sum* const first_sum = sums + segments.map.rank_at(walker.first) * features + walker.lane;
  Sum* next_sum = first_sum;
  const T* term = reinterpret_cast<const T*>(staged) + walker.first * features + walker.lane;
  Pack<Sum, 1> open = {};
  const auto add = [&](T value, bool closes) {
    open[0] += to_accumulator(value);
    if (!closes) return;
    *next_sum = open[0];
    next_sum += features;
    open[0] = 0;
  };
  constexpr int kBatch = 8;
  int slot = walker.first;
  for (; slot + kBatch <= walker.end; slot += kBatch) {
    const uint32_t starts = segments.map.starts_after(slot);
    T batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, term += features) batch[k] = *term;
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) add(batch[k], starts >> k & 1);
  }
  JB_NO_UNROLL
  for (uint32_t starts = segments.map.starts_after(slot); slot < walker.end; ++slot, starts >>= 1) {
    add(*term, starts & 1);
    term += features;
  }
  const Pack<Sum, 1> carried = walker.carry(segments.map, segments.map.rank_at(walker.end), open);
  if (next_sum != first_sum) *first_sum += carried[0];
  if (walker.is_last()) *next_sum = open[0];
  __syncthreads();

  if (walker.group < 2 && walker.group < count) {
    const int rank = walker.group == 0 ? 0 : count - 1;
    Sum* partial = segments.partial_sums<Sum>(plan, share, rank, rank == count - 1);
    if (partial) partial[walker.lane] = sums[rank * features + walker.lane];
  }
  T* result = first_result<T>(plan, share) + walker.lane;
  const int groups = plan.by_groups.divisor, end = walker.group < groups ? segments.end_slice : 0;
  for (int slice = segments.first_slice + walker.group; slice < end; slice += groups) {
    const int rank = segments.rank_of_slice[slice];
    const Sum sum = rank == SlotMap::kNoRank ? 0 : sums[rank * features + walker.lane];
    result[slice * features] = from_accumulator<T>(sum);
  }
}

// For slices wide enough that a group's own loads and stores are coalesced.
template <class T, int kSize>
__global__ void __launch_bounds__(kThreads, 4)
    sum_wide_slices(const __grid_constant__ SumSegmentsPlan plan) {
  using Sum = Accumulator<T>;
  using Sums = Pack<Sum, kSize>;
  using Terms = Pack<T, kSize>;
  __shared__ Segments segments;
  __shared__ uint16_t item_of_rank[SlotMap::kMaxItems];
  uint32_t number = blockIdx.x;
  const uint32_t part = plan.num_parts.take_digit(number);
  const Share share = find_share(plan.partition, number);
  const Walker walker(plan, share);
  segments.build(plan, share, part == 0, [&](uint32_t item, int rank) {
    if (rank != SlotMap::kNoRank) item_of_rank[rank] = item;
  });
  __syncthreads();

  const int64_t feature = (int64_t{part} * plan.lanes + walker.lane) * kSize;
  const int groups = plan.by_groups.divisor;
  const bool is_active = feature < plan.features && walker.group < groups;
  T* const result = first_result<T>(plan, share) + feature;
  const auto write = [&](int rank, const Sums& sums) {
    const uint32_t item = item_of_rank[rank];
    if (!(item & SlotMap::kPadding)) store(result + item * plan.features, rounded<T>(sums));
  };

  const int first_rank = segments.map.rank_at(walker.first);
  int rank = first_rank;
  Sums first_sums = {}, open = {};
  const T* term = first_term<T>(plan, share) + walker.first * plan.features + feature;
  constexpr int kBatch = least<int>(64 / sizeof(Terms), 16);
  JB_NO_UNROLL
  for (int slot = walker.first; is_active && slot < walker.end; slot += kBatch) {
    const int left = least(walker.end - slot, kBatch);
    Bits<sizeof(Terms)> batch[kBatch] = {};
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k, term += plan.features) {
      if (k < left) batch[k] = load<Bits<sizeof(Terms)>>(term);
    }
    const uint32_t starts = segments.map.starts_after(slot) & ((1u << left) - 1);
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      add_into(open, bit_cast<Terms>(batch[k]));
      if (!(starts >> k & 1)) continue;
      if (rank == first_rank) {
        first_sums = open;
      } else {
        write(rank, open);
      }
      ++rank;
      open = {};
    }
  }
  add_into(first_sums, walker.carry(segments.map, segments.map.rank_at(walker.end), open));
  if (!is_active) return;

  const auto finish = [&](int rank, const Sums& sums, bool is_last) {
    Sum* partial = segments.partial_sums<Sum>(plan, share, rank, is_last);
    if (!partial) return write(rank, sums);
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) partial[feature + i] = sums[i];
  };
  if (rank != first_rank) finish(first_rank, first_sums, false);
  if (walker.is_last()) finish(rank, open, true);
  for (int slice = segments.first_slice + walker.group; slice < segments.end_slice;
       slice += groups) {
    if (segments.rank_of_slice[slice] == SlotMap::kNoRank)
      store(result + slice * plan.features, Terms{});
  }
}

// Completes the runs that cross from piece to piece. Each level of a block takes one boundary.
template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_crossings(const __grid_constant__ SumSegmentsPlan plan, Lanes lanes, Divider num_parts,
                  Divider boundaries_per_row) {
  using Sum = Accumulator<T>;
  // A run over more pieces than this is added by the whole block.
  constexpr int kMaxPiecesAlone = 32;
  __shared__ uint8_t long_levels[kThreads];
  __shared__ int num_long;

  uint32_t number = blockIdx.x;
  const int64_t feature = (int64_t{num_parts.take_digit(number)} << lanes.shift) + lanes.lane();
  const bool has_feature = feature < plan.features;
  const uint32_t first_boundary = number * lanes.depth();
  const auto add_after = [&](uint32_t boundary, int pieces, int first, int step) {
    const Sum* after = reinterpret_cast<const Sum*>(plan.sums_after) + boundary * plan.features;
    return has_feature ? sum_column(after + feature, plan.features, first, pieces, step) : 0;
  };
  const auto before = [&](uint32_t boundary) {
    return reinterpret_cast<const Sum*>(plan.sums_before)[boundary * plan.features + feature];
  };
  const auto result = [&](uint32_t boundary, int run) -> T& {
    const int64_t slice = int64_t{boundaries_per_row.divide(boundary)} * plan.partition.runs + run;
    return reinterpret_cast<T*>(plan.result)[slice * plan.features + feature];
  };

  if (thread_index() == 0) num_long = 0;
  const uint32_t own = first_boundary + lanes.level();
  const Crossing crossing = own < plan.num_boundaries ? plan.crossings[own] : Crossing{};
  const bool is_long = crossing.pieces > kMaxPiecesAlone;
  if (has_feature && crossing.pieces > 0 && !is_long) {
    result(own, crossing.run) =
        from_accumulator<T>(before(own) + add_after(own, crossing.pieces, 0, 1));
  }
  if (!__syncthreads_or(is_long)) return;

  if (is_long && lanes.lane() == 0) long_levels[atomicAdd(&num_long, 1)] = lanes.level();
  __syncthreads();
  for (int i = 0; i < num_long; ++i) {
    const uint32_t boundary = first_boundary + long_levels[i];
    const auto [run, pieces] = plan.crossings[boundary];
    Pack<Sum, 1> sum = {add_after(boundary, pieces, lanes.level(), lanes.depth())};
    lanes.add_levels(sum);
    if (has_feature && lanes.level() == 0) {
      result(boundary, run) = from_accumulator<T>(before(boundary) + sum[0]);
    }
    __syncthreads();
  }
}

template <class T>
void launch_sums(const SumSegmentsPlan& plan, cudaStream_t stream) {
  const Partition& partition = plan.partition;
  if (plan.staged) {
    const int terms = stage_bytes(partition.max_slots() * plan.lanes * sizeof(T));
    const int sums = partition.max_segments() * plan.lanes * sizeof(Accumulator<T>);
    launch(sum_staged_slices<T>, plan.num_blocks, terms + sums, stream, plan, terms);
  } else {
    constexpr int kSize = segment_vector_size(sizeof(T));
    launch(plan.vector_size == 1 ? sum_wide_slices<T, 1> : sum_wide_slices<T, kSize>,
           plan.num_blocks, 0, stream, plan);
  }

  // More lanes would leave too few levels for a long run.
  const Lanes lanes = Lanes::at_least(least(plan.features, 16));
  const int64_t parts = ceil_div(plan.features, lanes.count());
  launch(sum_crossings<T>, ceil_div(plan.num_boundaries, lanes.depth()) * parts, 0, stream, plan,
         lanes, Divider(parts), Divider(partition.num_pieces - 1));
}

}  // namespace

void run(const SumSegmentsPlan& plan, cudaStream_t stream) {
  if (plan.num_blocks == 0) return;
  tabulate_chunks(plan.partition, stream);
  visit_summand(plan.dtype, [&]<class T>(T) { launch_sums<T>(plan, stream); });
}

}  // namespace baracuda::cuda
