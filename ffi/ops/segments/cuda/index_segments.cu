// segment_index on CUDA.
//
// The work is divided by output position, as in repeat_interleave. A table in shared memory has
// each fragment's id and first slot by rank, and each thread makes aligned vectors from it.

#include "cuda/destination.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/slot_map.cuh"
#include "ops/segments/index_segments.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kPortionThreads;

// Writes `make(slot, rank)` for each of a portion's slots.
template <class Make>
JB_DEVICE void write_slots(int32_t* to, int slots, Make make) {
  const Destination<kThreads> out(to, slots * sizeof(int32_t));
  out.write_body<2>([&](uint32_t at) {
    const int slot = at / sizeof(int32_t);
    const uint32_t starts = SlotMap::starts_after(slot);
    Vector vector;
    JB_UNROLL
    for (int i = 0, rank = SlotMap::rank_at(slot); i < 4; rank += starts >> i++ & 1) {
      vector.word[i] = make(slot + i, rank);
    }
    return vector;
  });
  out.write_ends([&](uint32_t at) {
    const int slot = at / sizeof(int32_t);
    return std::byte(make(slot, SlotMap::rank_at(slot)) >> at % sizeof(int32_t) * 8);
  });
}

__global__ void __launch_bounds__(kThreads, 10)
    index_slots(const __grid_constant__ IndexSegmentsPlan plan, int table_offset) {
  const Partition& partition = plan.partition;
  __builtin_assume(!partition.starts.is_given());
  for_each_portion(partition, blockIdx.x, [&](const Portion& portion) {
    if (portion.begin == portion.end) return;
    const SlotMap map(partition, portion);
    finish_spans();
    map.build_to_list();
    map.rank_fragments();

    int* ids = reinterpret_cast<int*>(dynamic_shared() + table_offset);
    int* begins = ids + partition.max_fragments();
    map.for_each_fragment([&](int rank, uint32_t item) {
      if (item & SlotMap::kPadding) {
        // It begins after any slot, which makes its positions zero.
        ids[rank] = partition.segments;
        begins[rank] = kMaxPieceSlots;
      } else {
        const bool is_inherited = int(item) == map.low().slice;
        begins[rank] = is_inherited ? map.low().begin - portion.begin : map.extent(item).begin;
        ids[rank] = portion.first_segment + partition.by_segments.take_digit(item);
      }
    });
    __syncthreads();

    const int64_t first = portion.row * partition.size + portion.begin;
    write_slots(plan.ids + first, portion.slots(), [&](int, int rank) { return ids[rank]; });
    write_slots(plan.positions + first, portion.slots(),
                [&](int slot, int rank) { return most(slot - begins[rank], 0); });
  });
}

}  // namespace

void run(const IndexSegmentsPlan& plan, const Stream& stream) {
  tabulate_chunks(plan.partition, stream);
  const int map_bytes = SlotMap::shared_bytes(plan.partition);
  stream.launch<index_slots, kThreads>(plan.num_blocks,
                                       map_bytes + plan.partition.max_fragments() * 2 * sizeof(int),
                                       plan, map_bytes);
}

}  // namespace baracuda::cuda
