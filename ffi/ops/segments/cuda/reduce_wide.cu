// Reduces slices of whole, aligned vectors, wide enough that a group's own accesses are coalesced.
// `R` is a reducer.
//
// A thread takes a vector of features along its stretch. It keeps its next few in flight to a ring
// of its own in shared memory, which needs no barrier, and no unrolling of the loop that uses them.

#include "ops/segments/cuda/order.cuh"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/reduce_kernels.cuh"
#include "ops/segments/cuda/result_writer.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kPortionThreads;
constexpr int kRingDepth = 8;
constexpr int kRingBytes = kRingDepth * kThreads * kVectorBytes;

template <class R>
__global__ void __launch_bounds__(kThreads, 6)
    reduce_wide_slices(const __grid_constant__ ReduceSegmentsPlan plan, const R reducer,
                       int ring_offset, int items_offset) {
  using T = typename R::Term;
  constexpr int kSize = wide_vector_size(sizeof(T));
  using Terms = Pack<T, kSize>;
  uint32_t number = blockIdx.x;
  const uint32_t part = plan.num_parts.take_digit(number);
  const Portion portion = find_portion(plan.partition, number);
  const Crossings crossings(plan, portion, part);
  if (portion.is_idle()) return crossings.record();
  const SlotMap map(plan.partition, portion);
  __pipeline_commit();

  // With an order, the slices of the slots come first, since each load depends on one.
  const bool is_ordered = plan.order.is_given();
  int64_t* slices = reinterpret_cast<int64_t*>(dynamic_shared() + ring_offset + kRingBytes);
  if (is_ordered) {
#pragma unroll 4
    for (int slot = thread_index(); slot < portion.slots(); slot += kThreads) {
      slices[slot] = ordered_slice(plan, portion.row, portion.begin, slot);
    }
    __syncthreads();
  }

  const Walker walker(plan, portion.slots());
  const int64_t feature = (int64_t{part} * plan.lanes + walker.lane) * kSize;
  const int64_t stride = plan.features * sizeof(T);
  const std::byte* source = plan.source + feature * sizeof(T);
  const std::byte* next =
      source + (portion.row * plan.partition.size + portion.begin + walker.first) * stride;
  const int fetched_end = feature < plan.features ? walker.end : 0;
  const int own_ring = ring_offset + thread_index() * sizeof(Terms);
  const auto place_in_ring = [&](uint32_t slot) {
    return dynamic_shared() + (own_ring + slot % kRingDepth * (kThreads * int{sizeof(Terms)}));
  };
  const auto fetch = [&](int slot, std::byte* to) {
    if (slot < fetched_end) {
      if (!is_ordered) {
        __pipeline_memcpy_async(to, next, sizeof(Terms));
      } else if (const int64_t slice = slices[slot]; slice >= 0) {
        __pipeline_memcpy_async(to, source + slice * stride, sizeof(Terms));
      } else {
        store(to, load<Terms>(&plan.neutral));
      }
    }
    __pipeline_commit();
    next += stride;
  };
  JB_NO_UNROLL
  for (int slot = walker.first; slot < walker.first + kRingDepth; ++slot)
    fetch(slot, place_in_ring(slot));
  __pipeline_wait_prior(kRingDepth);
  __syncthreads();

  ResultWriter<R, kSize> writer(plan, reducer, portion, map, crossings, walker, feature,
                                items_offset);
  __syncthreads();
  States<R, kSize> open = identities<R, kSize>();
  JB_NO_UNROLL
  for (int slot = walker.first; slot < walker.end;) {
    uint32_t closes = map.starts_after(slot);
    JB_NO_UNROLL
    for (const int end = least(slot + 32, walker.end); slot < end; ++slot, closes >>= 1) {
      __pipeline_wait_prior(kRingDepth - 1);
      const auto terms = widened(load<Terms>(place_in_ring(slot)));
      JB_UNROLL
      for (int i = 0; i < kSize; ++i) {
        open[i] = R::combine(open[i], reducer.lift(terms[i], portion.begin + slot));
      }
      fetch(slot + kRingDepth, place_in_ring(slot));
      if (closes & 1) {
        writer.close(open);
        open = identities<R, kSize>();
      }
    }
  }
  writer.finish(open);
}

}  // namespace

void launch_wide_slices(const ReduceSegmentsPlan& plan, const Stream& stream) {
  const Partition& partition = plan.partition;
  const int ring_offset = SlotMap::shared_bytes(partition);
  const int slices = plan.order.is_given() ? partition.max_slots() : 0;
  const int items_offset = ring_offset + kRingBytes + slices * sizeof(int64_t);
  visit_reduction(plan.op, plan.dtype, [&]<class R>(const R& reducer) {
    stream.launch<reduce_wide_slices<R>, kThreads>(
        plan.num_blocks, items_offset + partition.max_fragments() * sizeof(ResultItem), plan,
        reducer, ring_offset, items_offset);
  });
}

}  // namespace baracuda::cuda
