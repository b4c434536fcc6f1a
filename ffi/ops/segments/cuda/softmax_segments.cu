// The softmax of each segment on CUDA, and its derivative. `R` is a reducer with a normaliser.
//
// A piece goes through shared memory. The block reduces each fragment, and then walks the slots
// again to put each result in the place of its term. The relay brings a segment's state to the
// block in which it ends, and that publishes the normaliser, for which the earlier blocks wait.
//
// They wait only so long, since that block may not start until one of them has ended. A second
// kernel reads the fragments of those that gave up again, and finds the same bits.
//
//   pieces     | a a b b | b b b b | b c c d |
//   waits for        b b   b b b b         d

#include "ops/segments/cuda/holes.cuh"
#include "ops/segments/cuda/normalise_span.cuh"
#include "ops/segments/cuda/relay.cuh"
#include "ops/segments/softmax_segments.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kPortionThreads;

// One lane's place among the fragments' states, which lie in shared memory by rank and then lane.
template <class State, bool kOneFeature>
class Cursor {
 public:
  JB_DEVICE Cursor(int states_offset, const Walker& walker, int rank)
      : address_(__cvta_generic_to_shared(dynamic_shared() + states_offset) +
                 (rank * walker.lanes + walker.lane) * sizeof(State)),
        step_(walker.lanes * sizeof(State)) {
    // The compiler would add the start of the shared memory at every use.
    address_ = opaque(address_);
    // A parameter would be loaded again under each condition that uses it.
    if (!kOneFeature) step_ = uniform(step_);
  }

  JB_DEVICE State& operator*() const {
    return *static_cast<State*>(__cvta_shared_to_generic(address_));
  }
  JB_DEVICE void advance_if(bool closes) { address_ = opaque(address_ + (closes ? step_ : 0)); }
  JB_DEVICE bool operator==(const Cursor& other) const { return address_ == other.address_; }

 private:
  uint32_t address_, step_;
};

// Finds each fragment's state. It ends with a barrier.
template <bool kOneFeature, class R>
JB_DEVICE void reduce_fragments(const Column<R>& column, const Walker& walker, int states_offset,
                                bool takes_shortcut) {
  using State = typename R::State;

  const Cursor<State, kOneFeature> first(states_offset, walker, SlotMap::rank_at(walker.first));
  Cursor<State, kOneFeature> cursor = first;
  States<R, 1> open = identities<R, 1>();
  walk_batches(column, walker.first, walker.end,
               [&](const Column<R>& here, uint32_t closes, auto count) {
                 if (count > 1 && takes_shortcut && !closes) {
                   open[0] = here.combine_batch(R{}, open[0], 0);
                   return;
                 }
                 // The stores come last. A step that had to wait for one could not overlap the
                 // next.
                 State states[count];
                 JB_UNROLL
                 for (int k = 0; k < count; ++k) {
                   states[k] = R::combine(open[0], R::lift(here.term(k), 0));
                   open[0] = closes >> k & 1 ? R::identity() : states[k];
                 }
                 JB_UNROLL
                 for (int k = 0; k < count; ++k) {
                   if (closes >> k & 1) *cursor = states[k];
                   cursor.advance_if(closes >> k & 1);
                 }
               });
  const State carried = walker.carry<R>(open, cursor != first)[0];
  if (cursor != first) *first = R::combine(carried, *first);
  if (walker.is_last()) *cursor = open[0];
  __syncthreads();
}

// Overwrites the column's first terms with their results.
template <int kCount, class R, class NormaliserOf>
JB_DEVICE void normalise_batch(const Column<R>& column, NormaliserOf normaliser_of) {
  typename R::Result results[kCount];
  JB_UNROLL
  for (int k = 0; k < kCount; ++k) results[k] = R::apply(normaliser_of(k), column.term(k));
  JB_UNROLL
  for (int k = 0; k < kCount; ++k) *column.at(k) = results[k];
}

// The same for the slots from `begin` up to `end`, whose fragments have their normalisers.
template <bool kOneFeature, class R>
JB_DEVICE void normalise_fragments(const SlicesPlan& plan, const Column<R>& column, int begin,
                                   int end, int states_offset, bool takes_shortcut) {
  if (begin >= end) return;
  const Walker walker = Walker::over_stage<R, kOneFeature>(plan, end - begin);
  Cursor<typename R::State, kOneFeature> cursor(states_offset, walker,
                                                SlotMap::rank_at(begin + walker.first));
  walk_batches(column, begin + walker.first, begin + walker.end,
               [&](const Column<R>& here, uint32_t closes, auto count) {
                 if (count > 1 && takes_shortcut && !closes) {
                   return normalise_batch<count>(
                       here, [normaliser = *cursor](int) { return normaliser; });
                 }
                 normalise_batch<count>(here, [&](int k) {
                   const typename R::State normaliser = *cursor;
                   cursor.advance_if(closes >> k & 1);
                   return normaliser;
                 });
               });
}

// And for slots of one fragment, which the groups take by turns.
template <class R>
JB_DEVICE void normalise_fragment(const Column<R>& column, const Walker& walker, int begin, int end,
                                  typename R::State normaliser) {
  if (walker.group >= walker.groups) return;
  const auto same = [&](int) { return normaliser; };
  int slot = begin + walker.group;
  Column<R> turns = {column.from(slot).offset, column.second, column.pitch * walker.groups};
  JB_NO_UNROLL
  for (; slot + (kWalkBatch - 1) * walker.groups < end;
       slot += kWalkBatch * walker.groups, turns.skip_batch()) {
    normalise_batch<kWalkBatch>(turns, same);
  }
  JB_NO_UNROLL
  for (; slot < end; slot += walker.groups, turns = turns.from(1)) normalise_batch<1>(turns, same);
}

// Returns whether the normaliser came in time.
template <class State>
JB_DEVICE bool wait_for(const Node<State>& node, State& normaliser) {
  constexpr int kMaxPolls = 64, kPauseNanoseconds = 200;
  JB_NO_UNROLL
  for (int poll = 0; poll < kMaxPolls; ++poll, __nanosleep(kPauseNanoseconds)) {
    if (node.read(normaliser, kIsFinal)) return true;
  }
  return false;
}

template <class R, bool kOneFeature>
__global__ void __launch_bounds__(kThreads, 5)
    normalise_slices(const __grid_constant__ SoftmaxSegmentsPlan plan, int holes_offset,
                     int stage_offset, int states_offset) {
  using State = typename R::State;
  uint32_t number = number_in_relay(plan);
  const uint32_t part = kOneFeature ? 0 : plan.num_parts.take_digit(number);
  const Portion portion = find_portion(plan.partition, number);
  if (portion.begin == portion.end) return;
  const SlotMap map(plan.partition, portion);
  __pipeline_commit();
  Strip strip(plan, portion, part);
  Column<R> staged = start_operands<R>(plan, strip, stage_offset);
  if (kOneFeature) staged.pitch = sizeof(typename R::Term);
  Holes holes(holes_offset, portion);
  finish_spans</*kLeft=*/1>();
  holes.find_gaps(map);
  map.rank_fragments();
  const Walker walker = Walker::over_stage<R, kOneFeature>(plan, strip.slots);
  Relay<R> relay(plan, portion, walker, strip.first_feature + walker.lane, /*reverse=*/false);
  const int last_rank = map.rank_at(strip.slots - 1);
  finish_spans();

  State* states = reinterpret_cast<State*>(dynamic_shared() + states_offset);
  const Column<R> column = walker.own(staged);
  // A batch of slots within one fragment has a shortcut. With few lanes, that pays only if hardly
  // any batch closes a fragment.
  const bool takes_shortcut =
      walker.lanes >= kLanesThatWalkTogether ||
      (last_rank + 1) * kWarpSize * kWalkBatch < walker.slots * walker.lanes;
  reduce_fragments<kOneFeature>(column, walker, states_offset, takes_shortcut);
  relay.publish(states[last_rank * walker.lanes + walker.lane]);

  // The fragments that lie within the piece come first, which gives the other blocks time.
  const SlotMap::Edge open = SlotMap::high();
  const int open_begin = relay.goes_on() ? most(open.begin - portion.begin, 0) : strip.slots;
  const int inherited = relay.passes_through() ? 0 : relay.inherited();
  JB_NO_UNROLL
  for (int i = thread_index() + (inherited > 0) * walker.lanes;
       i < (last_rank + !relay.goes_on()) * walker.lanes; i += kThreads) {
    states[i] = R::normaliser(states[i]);
  }
  __syncthreads();
  normalise_fragments<kOneFeature>(plan, column, inherited, open_begin, states_offset,
                                   takes_shortcut);

  const bool speaks_for_lane = walker.group == 0 && walker.lane < strip.lanes;
  if (inherited > 0) {
    const State normaliser = R::normaliser(R::combine(relay.collect(), states[walker.lane]));
    // No other block needs the last node of the segment, so it can hold the normaliser.
    if (speaks_for_lane) relay.node(1).publish(normaliser, kIsFinal);
    normalise_fragment(column, walker, 0, inherited, normaliser);
  }
  if (relay.goes_on()) {
    const int further = plan.partition.by_piece_slots.divide(open.end - 1 - portion.begin);
    const int crossed = (relay.passes_through() ? relay.earlier() : 0) + further;
    State& normaliser = states[last_rank * walker.lanes + walker.lane];
    const bool gives_up = speaks_for_lane && (crossed > plan.max_awaited_pieces ||
                                              !wait_for(relay.node(1 - further), normaliser));
    if (!__syncthreads_or(gives_up)) {
      normalise_fragment(column, walker, open_begin, strip.slots, normaliser);
    } else {
      strip.slots = open_begin;
      if (thread_index() == 0) {
        plan.open_fragments[plan.boundary_after(portion)] = {portion.begin + open_begin,
                                                             portion.end, further};
      }
      if (strip.slots == 0) return;
    }
  }
  __syncthreads();
  if (holes.are_any()) {
    holes.clear(column, Walker::over_stage<R, kOneFeature>(plan, strip.slots));
    __syncthreads();
  }
  store_strip(plan, strip, staged.offset);
}

// Most boundaries have no fragment left open, so a block looks at several.
constexpr int kOpenThreads = 128, kOpenBoundaries = 4;

// Several blocks share the fragment before a boundary.
template <class R>
__global__ void __launch_bounds__(kOpenThreads)
    normalise_open_fragments(const __grid_constant__ SoftmaxSegmentsPlan plan, Divider blocks_each,
                             Divider boundaries_per_row, int64_t threads) {
  // Backwards, since the cache still has what the first kernel read last.
  uint32_t group = gridDim.x - 1 - blockIdx.x;
  const int64_t thread = int64_t{blocks_each.take_digit(group)} * kOpenThreads + thread_index();
  const uint32_t first = group * kOpenBoundaries,
                 looked_at = first + thread_index() % kOpenBoundaries;
  const bool is_open =
      looked_at < plan.num_boundaries() && plan.open_fragments[looked_at].pieces > 0;
  uint32_t left = __ballot_sync(kAllLanes, is_open) % (1u << kOpenBoundaries);
  if (thread >= threads) return;
  for (; left; left &= left - 1) {
    const uint32_t boundary = first + __ffs(left) - 1;
    const OpenFragment open = plan.open_fragments[boundary];
    const auto normaliser_of = [&](int64_t feature) {
      return Node<typename R::State>(plan, int64_t{boundary} + open.pieces - 1, feature).settled();
    };
    normalise_span<R>(plan, boundaries_per_row.divide(boundary), open.begin, open.end, thread,
                      threads, normaliser_of);
  }
}

}  // namespace

void run(const SoftmaxSegmentsPlan& plan, const Stream& stream) {
  const Partition& partition = plan.partition;
  prepare_relay(plan, stream);
  // The states take the place of the counts, which the block no longer needs by then.
  const int states_offset = SlotMap::word_bytes(partition);
  const int states_bytes = whole_vectors(partition.max_fragments() * plan.lanes * plan.state_bytes);
  const int holes_offset = most(SlotMap::shared_bytes(partition), states_offset + states_bytes);
  const int stage_offset = whole_lines(holes_offset + Holes::shared_bytes(partition));
  const int shared_bytes = stage_offset + plan.operands * staged_slices_bytes(plan);
  const int64_t blocks_each =
      most<int64_t>(plan.num_parts.divisor, ceil_div(plan.features, kOpenThreads));
  plan.visit_reducer([&]<class R>(R) {
    visit_flag(plan.features == 1, [&]<bool kOneFeature>(std::bool_constant<kOneFeature>) {
      stream.launch<normalise_slices<R, kOneFeature>, kThreads>(
          plan.num_blocks, shared_bytes, plan, holes_offset, stage_offset, states_offset);
    });

    stream.launch<normalise_open_fragments<R>, kOpenThreads>(
        ceil_div<int64_t>(plan.num_boundaries(), kOpenBoundaries) * blocks_each, 0, plan,
        Divider(blocks_each), Divider(partition.num_pieces - 1),
        kOpenThreads * blocks_each / plan.features * plan.features);
  });
}

}  // namespace baracuda::cuda
