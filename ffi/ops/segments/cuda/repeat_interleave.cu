// repeat_interleave on CUDA.
//
// The work is divided by output position: a block's share of the result is contiguous, and each
// thread makes aligned vectors of it. A bit for each slot at which a run starts leads from a slot
// to its slice in a few instructions, so runs of any length cost the same.

#include "cuda/destination.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/slot_map.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kShareThreads;

JB_DEVICE const std::byte* first_slice(const DecodePlan& plan, const Share& share) {
  return plan.source + (share.row * plan.partition.runs + share.first_run) * plan.slice_bytes;
}

JB_DEVICE std::byte* first_slot(const DecodePlan& plan, const Share& share) {
  return plan.result + (share.row * plan.partition.size + share.begin) * plan.slice_bytes;
}

JB_DEVICE Vector fill_vector(const Fill& fill, int64_t row) {
  Vector vector;
  visit_width(fill.width,
              [&]<class Element>(Element) { vector = splat(load<Element>(fill.of_row(row))); });
  return vector;
}

// For slices smaller than a vector, of a few units each. The slices that occur are first packed
// in shared memory by rank, so that the next run's is always the next one.
template <class Unit, bool kOneUnit>
JB_DEVICE void expand_narrow_share(const DecodePlan& plan, const Share& share, Divider by_units,
                                   int stage_offset, int packed_offset) {
  if (share.begin == share.end) return;
  const int units = kOneUnit ? 1 : by_units.divisor;
  const auto take_unit = [&](uint32_t& i) { return kOneUnit ? 0 : by_units.take_digit(i); };
  const SlotMap map(plan.partition, share);
  const Unit* slices = start_span<kThreads>(
      {plan.source, plan.source_bytes}, reinterpret_cast<const Unit*>(first_slice(plan, share)),
      share.slices() * units, dynamic_shared() + stage_offset, share.has_large_chunk());
  finish_spans();
  map.build();
  map.rank_segments();

  Unit* packed = reinterpret_cast<Unit*>(dynamic_shared() + packed_offset);
  const int end = map.end_slice();
#pragma unroll 4
  for (int slice = map.first_slice() + thread_index(); slice < end; slice += kThreads) {
    if (map.last_slot(slice) == SlotMap::kNone) continue;
    const int rank = map.rank_at(map.last_slot(slice));
    JB_NO_UNROLL
    for (int unit = 0; unit < units; ++unit)
      packed[rank * units + unit] = slices[slice * units + unit];
  }
  map.for_each_padding([&](int rank, int row) {
    const Unit fill = bit_cast<VectorOf<Unit>>(fill_vector(plan.fill, share.row + row))[0];
    for (int unit = 0; unit < units; ++unit) packed[rank * units + unit] = fill;
  });
  __syncthreads();

  const Destination<kThreads> out(first_slot(plan, share), share.slots() * units * sizeof(Unit));
  out.write_body<2>([&](uint32_t at) {
    uint32_t slot = at / sizeof(Unit);
    int unit = take_unit(slot), next = map.rank_at(slot) * units + unit;
    uint32_t starts = map.starts_after(slot);
    VectorOf<Unit> vector;
    JB_UNROLL
    for (Unit& each : vector.item) {
      each = packed[next++];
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
    return std::byte(packed[map.rank_at(slot) * units + unit] >> at % sizeof(Unit) * 8);
  });
}

template <class Unit, bool kOneUnit>
__global__ void __launch_bounds__(kThreads, 10)
    expand_narrow_slices(const __grid_constant__ DecodePlan plan, Divider by_units,
                         int stage_offset, int packed_offset) {
  for_each_share(plan.partition, blockIdx.x, [&](const Share& share) {
    expand_narrow_share<Unit, kOneUnit>(plan, share, by_units, stage_offset, packed_offset);
  });
}

// Marks an item that takes a slow path: a slice at an end of the operand, where whole vectors
// cannot be read, or the padding of a row with a fill value of its own.
constexpr uint32_t kUnusual = SlotMap::kPadding >> 1;
static_assert(kMaxChunkRuns <= kUnusual);

// For larger slices, which are read through the cache. Unless they are aligned, a vector of the
// result may take from two of them.
template <bool kAligned>
__global__ void __launch_bounds__(kThreads)
    expand_wide_slices(const __grid_constant__ DecodePlan plan, int items_offset) {
  uint32_t number = blockIdx.x;
  const int64_t skipped = int64_t{plan.num_parts.take_digit(number)} * plan.part_bytes;
  const Share share = find_share(plan.partition, number);
  if (share.begin == share.end) return;
  const SlotMap map(plan.partition, share);
  finish_spans();
  map.build();
  map.rank_segments();

  const Input input = {plan.source, plan.source_bytes};
  const std::byte* source = first_slice(plan, share) + skipped;
  const int part_bytes = static_cast<int>(least(plan.slice_bytes - skipped, plan.part_bytes));
  uint16_t* items = reinterpret_cast<uint16_t*>(dynamic_shared() + items_offset);
  map.for_each_segment([&](int rank, uint32_t item) {
    constexpr int kReach = 2 * kVectorBytes;
    const bool is_usual = item & SlotMap::kPadding
                              ? plan.fill.row_stride == 0 || item == SlotMap::kPadding
                              : kAligned || input.holds(source + item * plan.slice_bytes - kReach,
                                                        part_bytes + 2 * kReach);
    items[rank] = is_usual ? item : item | kUnusual;
  });
  const Vector first_fill = fill_vector(plan.fill, share.row);
  __syncthreads();

  const auto item_at = [&](uint32_t slot) -> uint32_t { return items[map.rank_at(slot)]; };
  const auto number_of = [](uint32_t item) { return item & (kUnusual - 1); };
  const auto read_usual = [&](uint32_t item, int offset) {
    const std::byte* from = source + item * plan.slice_bytes + offset;
    const int shift = kAligned ? 0 : phase_of(from);
    // A fill value looks the same at any shift that a slice can have.
    Vector low = first_fill, high = first_fill;
    if (item < SlotMap::kPadding) {
      low = load<Vector>(from - shift);
      if (!kAligned) high = load<Vector>(from - shift + kVectorBytes);
    }
    return kAligned ? low : shift_down(low, high, shift);
  };
  const auto read = [&](uint32_t item, int offset) {
    if (!(item & kUnusual)) [[likely]] {
      return read_usual(item, offset);
    }
    if (kAligned || item & SlotMap::kPadding) {
      return fill_vector(plan.fill, share.row + number_of(item));
    }
    return Input::gather_bytes(input, source + number_of(item) * plan.slice_bytes + offset);
  };

  const Destination<kThreads> out(first_slot(plan, share) + skipped, share.slots() * part_bytes);
  out.write_body<kAligned ? 4 : 1>([&](uint32_t slot) {
    const int offset = plan.by_part_bytes.take_digit(slot), left = part_bytes - offset;
    const uint32_t item = item_at(slot);
    if (kAligned) return read(item, offset);
    // Reading the same vector twice is cheaper than a branch that some thread always takes.
    const bool is_split = left < kVectorBytes;
    const uint32_t next = item_at(slot + is_split);
    const int next_offset = is_split ? -left : offset;
    if (!((item | next) & kUnusual)) [[likely]] {
      return splice(read_usual(item, offset), read_usual(next, next_offset), left);
    }
    return splice(read(item, offset), read(next, next_offset), left);
  });
  if constexpr (!kAligned) {
    out.write_ends([&](uint32_t slot) {
      const int offset = plan.by_part_bytes.take_digit(slot);
      const uint32_t item = item_at(slot);
      if (item < SlotMap::kPadding) return source[number_of(item) * plan.slice_bytes + offset];
      return plan.fill.of_row(share.row + number_of(item))[offset & (plan.fill.width - 1)];
    });
  }
}

}  // namespace

void run(const DecodePlan& plan, cudaStream_t stream) {
  if (plan.num_blocks == 0) return;
  const Partition& partition = plan.partition;
  tabulate_chunks(partition, stream);
  const int map_bytes = SlotMap::shared_bytes(partition);
  if (!plan.has_narrow_slices()) {
    const bool aligned = plan.unit_bytes == kVectorBytes;
    return launch<kThreads>(
        aligned ? expand_wide_slices<true> : expand_wide_slices<false>, plan.num_blocks,
        map_bytes + partition.max_segments() * sizeof(uint16_t), stream, plan, map_bytes);
  }
  const int slice = static_cast<int>(plan.slice_bytes), units = slice / plan.unit_bytes;
  const int packed_offset = map_bytes + stage_bytes(partition.max_slices() * slice);
  visit_width<8>(plan.unit_bytes, [&]<class Unit>(Unit) {
    launch<kThreads>(
        units == 1 ? expand_narrow_slices<Unit, true> : expand_narrow_slices<Unit, false>,
        plan.num_blocks, packed_offset + partition.max_segments() * slice, stream, plan,
        Divider(units), map_bytes, packed_offset);
  });
}

}  // namespace baracuda::cuda
