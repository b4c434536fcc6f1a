// repeat_interleave on CUDA.
//
// The work is divided by output position: a block's share of the result is contiguous, and each
// thread makes aligned vectors of it. A bit for each slot at which a run starts leads from a slot
// to its slice in a few instructions, so runs of any length cost the same.

#include "cuda/shares.cuh"
#include "cuda/spans.cuh"

namespace baracuda::cuda {
namespace {

// What a block knows about its share.
struct Segments {
  SlotMap map;
  uint16_t item_of_rank[SlotMap::kMaxItems];

  JB_DEVICE int build(const Partition& partition, const Share& share) {
    const int count = map.build(
        partition, share, [](uint32_t, int, int) {},
        [&](uint32_t item, int rank) {
          if (rank != SlotMap::kNoRank) item_of_rank[rank] = item;
        });
    __syncthreads();
    return count;
  }
};

JB_DEVICE const std::byte* first_slice(const DecodePlan& plan, const Share& share) {
  return plan.source + (share.row * plan.partition.runs + share.first_run) * plan.slice_bytes;
}

JB_DEVICE std::byte* first_slot(const DecodePlan& plan, const Share& share) {
  return plan.result + (share.row * plan.partition.size + share.begin) * plan.slice_bytes;
}

// A vector full of the fill value of the row that a padding `item` names.
__device__ __noinline__ Vector fill_vector(Fill fill, int64_t first_row, uint32_t item) {
  const std::byte* value = fill.of_row(first_row + (item & ~SlotMap::kPadding));
  Vector vector;
  visit_width(fill.width, [&]<class Element>(Element) { vector = splat(load<Element>(value)); });
  return vector;
}

// For slices smaller than a vector, of `units` each. The slices that occur are first packed in
// shared memory by rank, so that the next run's is always the next one.
template <class Unit, bool kOneUnit>
__global__ void __launch_bounds__(kThreads, 6)
    expand_narrow_slices(const __grid_constant__ DecodePlan plan, Divider by_units) {
  __shared__ Segments segments;
  const Share share = find_share(plan.partition, blockIdx.x);
  if (share.begin == share.end) return;
  const int units = kOneUnit ? 1 : by_units.divisor;
  const auto take_unit = [&](uint32_t& i) { return kOneUnit ? 0 : by_units.take_digit(i); };
  const int count = segments.build(plan.partition, share) * units;

  Unit* packed = reinterpret_cast<Unit*>(dynamic_shared());
  const Unit* source = reinterpret_cast<const Unit*>(first_slice(plan, share));
  constexpr int kBatch = 4;
  for (int first = thread_index(); first < count; first += kBatch * kThreads) {
    Unit batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      uint32_t rank = least(first + k * kThreads, count - 1);
      const uint32_t unit = take_unit(rank), item = segments.item_of_rank[rank];
      if (item & SlotMap::kPadding) {
        batch[k] = bit_cast<VectorOf<Unit>>(fill_vector(plan.fill, share.row, item))[0];
      } else {
        batch[k] = source[item * units + unit];
      }
    }
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * kThreads < count) packed[first + k * kThreads] = batch[k];
    }
  }
  __syncthreads();

  const Destination out(first_slot(plan, share),
                        plan.partition.slots_of(share) * units * sizeof(Unit));
  out.write_body([&](uint32_t at) {
    uint32_t slot = at / sizeof(Unit);
    int unit = take_unit(slot);
    const Unit* next = packed + segments.map.rank_at(slot) * units + unit;
    uint32_t starts = segments.map.starts_after(slot);
    VectorOf<Unit> vector;
    JB_UNROLL
    for (Unit& each : vector.item) {
      each = *next++;
      if (kOneUnit || ++unit == units) {
        unit = 0;
        if (!(starts & 1)) next -= units;
        starts >>= 1;
      }
    }
    return bit_cast<Vector>(vector);
  });
  out.write_ends([&](uint32_t at) {
    uint32_t slot = at / sizeof(Unit);
    const int unit = take_unit(slot);
    return std::byte(packed[segments.map.rank_at(slot) * units + unit] >> at % sizeof(Unit) * 8);
  });
}

// For larger slices, which are read through the cache. Unless they are aligned, a vector of the
// result may take from two of them.
template <bool kAligned>
__global__ void __launch_bounds__(kThreads, 4)
    expand_wide_slices(const __grid_constant__ DecodePlan plan) {
  __shared__ Segments segments;
  uint32_t number = blockIdx.x;
  const int64_t skipped = int64_t{plan.num_parts.take_digit(number)} * plan.part_bytes;
  const Share share = find_share(plan.partition, number);
  if (share.begin == share.end) return;
  segments.build(plan.partition, share);

  const Input input = {plan.source, plan.source_bytes};
  const std::byte* source = first_slice(plan, share) + skipped;
  const auto item_at = [&](uint32_t slot) -> uint32_t {
    return segments.item_of_rank[segments.map.rank_at(slot)];
  };
  const auto read = [&](uint32_t slot, int offset) {
    const uint32_t item = item_at(slot);
    if (item & SlotMap::kPadding) return fill_vector(plan.fill, share.row, item);
    const std::byte* from = source + item * plan.slice_bytes + offset;
    return kAligned ? load<Vector>(from) : input.read(from);
  };

  const int part_bytes = static_cast<int>(least(plan.slice_bytes - skipped, plan.part_bytes));
  const Destination out(first_slot(plan, share) + skipped,
                        plan.partition.slots_of(share) * part_bytes);
  out.write_body<kAligned ? 4 : 2>([&](uint32_t slot) {
    const int offset = plan.by_part_bytes.take_digit(slot), left = part_bytes - offset;
    const Vector vector = read(slot, offset);
    if (kAligned || left >= kVectorBytes) return vector;
    return splice(vector, read(slot + 1, -left), left);
  });
  if constexpr (!kAligned) {
    out.write_ends([&](uint32_t slot) {
      const int offset = plan.by_part_bytes.take_digit(slot);
      const uint32_t item = item_at(slot);
      if (!(item & SlotMap::kPadding)) return source[item * plan.slice_bytes + offset];
      return plan.fill.of_row(share.row + (item & ~SlotMap::kPadding))[offset % plan.fill.width];
    });
  }
}

}  // namespace

void run(const DecodePlan& plan, cudaStream_t stream) {
  if (plan.num_blocks == 0) return;
  const Partition& partition = plan.partition;
  tabulate_chunks(partition, stream);
  if (!plan.has_narrow_slices()) {
    const bool aligned = plan.unit_bytes == kVectorBytes;
    return launch(aligned ? expand_wide_slices<true> : expand_wide_slices<false>, plan.num_blocks,
                  0, stream, plan);
  }
  const int units = static_cast<int>(plan.slice_bytes / plan.unit_bytes);
  visit_width<8>(plan.unit_bytes, [&]<class Unit>(Unit) {
    launch(units == 1 ? expand_narrow_slices<Unit, true> : expand_narrow_slices<Unit, false>,
           plan.num_blocks, partition.max_segments() * units * sizeof(Unit), stream, plan,
           Divider(units));
  });
}

}  // namespace baracuda::cuda
