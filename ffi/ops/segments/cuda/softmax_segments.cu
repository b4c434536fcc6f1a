// The softmax of each segment on CUDA, and its derivative. `R` is a reducer with a normaliser.
//
// A piece goes through shared memory. The block reduces each fragment, and then walks the slots
// again to put each result in the place of its term. It can do that for every segment that ends in
// its piece, since the relay brings the earlier pieces' state. A fragment whose segment goes on is
// left for a second kernel, which reads it again.
//
//   pieces          | a a b b | b b b b | b c c d |
//   first kernel      a a                 b c c
//   second kernel         b b   b b b b         d

#include "ops/segments/cuda/relay.cuh"
#include "ops/segments/softmax_segments.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kPortionThreads;

// Overwrites each term of a stretch with its result. `cells` has the fragments' normalisers.
template <class R, class State>
JB_DEVICE void apply_cells(const State* cells, const Walker& walker, Column<R> column,
                           const Holes& holes) {
  const State* cell = cells + SlotMap::rank_at(walker.first) * walker.lanes + walker.lane;
  column = walker.own(column);
  JB_NO_UNROLL
  for (int slot = walker.first; slot < walker.end; slot += kWalkBatch) {
    const uint32_t inside = batch_mask(walker.end - slot), is_hole = holes.from(slot);
    const uint32_t closes = SlotMap::starts_after(slot) & inside;
    typename R::Result batch[kWalkBatch];
    JB_UNROLL
    for (int k = 0; k < kWalkBatch; ++k) {
      if (inside >> k & 1) batch[k] = R::apply(*cell, column.term(k));
      if (closes >> k & 1) cell += walker.lanes;
    }
    JB_UNROLL
    for (int k = 0; k < kWalkBatch; ++k) {
      if (inside >> k & 1) *column.at(k) = is_hole >> k & 1 ? typename R::Result{} : batch[k];
    }
    column = column.from(kWalkBatch);
  }
}

template <class R>
__global__ void __launch_bounds__(kThreads, 5)
    normalise_slices(const __grid_constant__ SoftmaxSegmentsPlan plan, int holes_offset,
                     int stage_offset, int cells_offset) {
  using State = typename R::State;
  uint32_t number = number_in_relay(plan);
  const uint32_t part = plan.num_parts.take_digit(number);
  const Portion portion = find_portion(plan.partition, number);
  if (portion.begin == portion.end) return;
  const SlotMap map(plan.partition, portion);
  __pipeline_commit();
  Strip strip(plan, portion, part);
  const Column<R> column = start_operands<R>(plan, strip, stage_offset);
  Holes holes(holes_offset, portion);
  finish_spans</*kLeft=*/1>();
  holes.find_gaps(map);
  map.rank_fragments();
  const auto walker = Walker::over_stage<R>(plan, strip.slots);
  Relay<R> relay(plan, portion, walker, strip.first_feature + walker.lane, /*reverse=*/false);
  const int last_rank = map.rank_at(strip.slots - 1);
  if (relay.goes_on()) {
    const SlotMap::Edge open = SlotMap::high();
    strip.slots = most(open.begin - portion.begin, 0);
    if (part == 0 && thread_index() == 0) {
      plan.open_fragments[plan.boundary_after(portion)] = {
          portion.begin + strip.slots, portion.end,
          static_cast<int>(plan.partition.by_piece_slots.divide(open.end - 1 - portion.begin))};
    }
  }
  finish_spans();

  State* cells = reinterpret_cast<State*>(dynamic_shared() + cells_offset);
  walker.fold_into(cells, R{}, column, holes, 0);
  relay.publish(cells[last_rank * walker.lanes + walker.lane]);
  if (strip.slots == 0) return;

  const State earlier = relay.collect();
  __syncthreads();
  JB_NO_UNROLL
  for (int i = thread_index(); i < (last_rank + 1) * walker.lanes; i += kThreads) {
    const bool is_inherited = i < walker.lanes && relay.inherited() > 0;
    cells[i] = R::normaliser(is_inherited ? R::combine(earlier, cells[i]) : cells[i]);
    // No other block needs the last node of the segment, so it can hold the normaliser.
    if (is_inherited && i < strip.lanes) relay.node(1).publish(cells[i]);
  }
  __syncthreads();
  apply_cells(cells, Walker::over_stage<R>(plan, strip.slots), column, holes);
  __syncthreads();
  store_strip(plan, strip, column.offset);
}

// Takes a part of the fragment before each boundary. Neighbouring threads have neighbouring terms.
template <class R>
__global__ void __launch_bounds__(kThreads)
    normalise_open_fragments(const __grid_constant__ SoftmaxSegmentsPlan plan,
                             Divider boundaries_per_row) {
  using T = typename R::Term;
  constexpr int kBatch = least<int>(64 / sizeof(T), 16) / (TakesPairs<R> ? 2 : 1);
  // Backwards, since the cache still has what the first kernel read last.
  uint32_t boundary = gridDim.x - 1 - blockIdx.x, group = thread_index();
  const int64_t feature =
      int64_t{plan.num_parts.take_digit(boundary)} * plan.lanes + plan.by_lanes.take_digit(group);
  const int groups = plan.by_groups.divisor;
  const OpenFragment open = plan.open_fragments[boundary];
  int left = open.end - open.begin - group;
  if (left <= 0 || group >= groups || feature >= plan.features) return;

  typename R::State normaliser;
  Node<typename R::State>(plan, int64_t{boundary} + open.pieces - 1, feature).read(normaliser);
  const int64_t slice =
      int64_t{boundaries_per_row.divide(boundary)} * plan.partition.size + open.begin + group;
  const int64_t stride = groups * plan.features;
  JB_NO_UNROLL
  for (int64_t i = slice * plan.features + feature; left > 0;
       left -= kBatch * groups, i += kBatch * stride) {
    const T* first = reinterpret_cast<const T*>(plan.source) + i;
    const T* second = reinterpret_cast<const T*>(plan.second_source) + i;
    decltype(term_at<R>(first, second, 0)) batch[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (k * groups < left) batch[k] = term_at<R>(first, second, k * stride);
    }
    T* result = reinterpret_cast<T*>(plan.result) + i;
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (k * groups < left) result[k * stride] = R::apply(normaliser, batch[k]);
    }
  }
}

}  // namespace

void run(const SoftmaxSegmentsPlan& plan, const Stream& stream) {
  const Partition& partition = plan.partition;
  prepare_relay(plan, stream);
  const int holes_offset = SlotMap::shared_bytes(partition);
  const int stage_offset = holes_offset + Holes::shared_bytes(partition);
  const int cells_offset = stage_offset + plan.operands * staged_slices_bytes(plan);
  const int cell_bytes = partition.max_fragments() * plan.lanes * plan.state_bytes;
  plan.visit_reducer([&]<class R>(R) {
    stream.launch<normalise_slices<R>, kThreads>(plan.num_blocks, cells_offset + cell_bytes, plan,
                                                 holes_offset, stage_offset, cells_offset);
    stream.launch<normalise_open_fragments<R>, kThreads>(
        plan.num_boundaries() * plan.num_parts.divisor, 0, plan, Divider(partition.num_pieces - 1));
  });
}

}  // namespace baracuda::cuda
