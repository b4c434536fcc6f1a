// Passes the states of a segment's pieces on to its later ones, while their blocks run. `R` is a
// reducer.
//
// A decoupled look-back combines whatever it finds first, so its rounding changes from run to run.
// Here the states form a Fenwick tree of radix 16 instead. Each piece publishes one *node*: its own
// state, or, if it ends a group of 16, 256 and so on, that of the whole group. The digits of a
// piece's number in its segment then say which nodes it needs.
//
//   piece    0  1  2  3  4  5  6  7  8  9      with a radix of 4
//   node     .  .  .  |  .  .  .  |  .
//            <-------->  <-------->  ^         piece 9 combines nodes 3, 7 and 8
//
// So the order is fixed, the error grows with the logarithm of the length, and no chain of waiting
// blocks is longer than the tree is deep. Each word of a node carries a flag beside four bytes of
// the state, so none has to be ordered with any other.

#pragma once

#include "cuda/look_back.cuh"
#include "cuda/stream.h"
#include "ops/segments/cuda/portions.cuh"
#include "ops/segments/cuda/walker.cuh"
#include "ops/segments/relay.h"

namespace baracuda::cuda {

// What has to run before the blocks of a relay.
inline void prepare_relay(const RelayPlan& plan, const Stream& stream) {
  if (plan.cleared_bytes > 0) stream.clear(plan.counter, plan.cleared_bytes);
  tabulate_chunks(plan.partition, stream);
}

JB_DEVICE uint32_t number_in_relay(const RelayPlan& plan) {
  return plan.cleared_bytes > 0 ? take_ticket(plan.counter) : blockIdx.x;
}

// Beside each word of a node: that it is there, and that it holds the answer for a whole segment.
inline constexpr uint64_t kIsThere = uint64_t{1} << 32, kIsFinal = 2 * kIsThere;

// One feature's node at a boundary between pieces.
template <class State>
class Node {
  static constexpr int kWords = sizeof(State) / 4;

  using Payload = Pack<uint32_t, kWords>;

 public:
  JB_DEVICE Node(const RelayPlan& plan, int64_t boundary, int64_t feature)
      : first_(plan.relay_words + boundary * kWords * plan.features + feature),
        stride_(plan.features) {}

  JB_DEVICE void publish(State state, uint64_t flag = kIsThere) const {
    const auto payload = bit_cast<Payload>(state);
    JB_UNROLL
    for (int i = 0; i < kWords; ++i) store_relaxed(word(i), flag | payload[i]);
  }

  // Returns whether it was published with `flag`.
  JB_DEVICE bool read(State& state, uint64_t flag = kIsThere) const {
    Payload payload;
    uint64_t all = flag;
    JB_UNROLL
    for (int i = 0; i < kWords; ++i) {
      const uint64_t seen = load_relaxed(word(i));
      payload[i] = static_cast<uint32_t>(seen);
      all &= seen;
    }
    state = bit_cast<State>(payload);
    return all;
  }

  // For a later kernel, which may read it through its cache.
  JB_DEVICE State settled() const {
    Payload payload;
    JB_UNROLL
    for (int i = 0; i < kWords; ++i) payload[i] = static_cast<uint32_t>(first_[i * stride_]);
    return bit_cast<State>(payload);
  }

 private:
  JB_DEVICE uint64_t* word(int i) const { return &first_[i * stride_]; }

  uint64_t* first_;
  int64_t stride_;
};

// A block's part in the relay. Its `SlotMap` has to be built. In `reverse`, a segment's earlier
// pieces are those after it in the row, and slots count from the portion's end.
template <class R>
class Relay {
  using State = typename R::State;

 public:
  JB_DEVICE Relay(const RelayPlan& plan, const Portion& portion, const Walker& walker,
                  int64_t feature, bool reverse)
      : plan_(plan),
        walker_(walker),
        feature_(feature),
        outgoing_(plan.boundary_after(portion) - reverse),
        direction_(reverse ? -1 : 1) {
    const SlotMap::Edge low = SlotMap::low(), high = SlotMap::high();
    const bool crosses_low = low.end > portion.begin, crosses_high = high.end > portion.end;
    goes_on_ = reverse ? crosses_low : crosses_high;
    if (reverse ? crosses_high : crosses_low) {
      const int before = reverse ? high.end - portion.end : portion.begin - low.begin;
      earlier_ = plan.partition.by_piece_slots.divide(before - 1) + 1;
      inherited_ = reverse ? portion.end - high.begin : low.end - portion.begin;
    }
  }

  // The slots at the front that belong to an earlier piece's segment. They may reach past the
  // portion.
  JB_DEVICE int inherited() const { return inherited_; }
  // The pieces of that segment before this one.
  JB_DEVICE int earlier() const { return earlier_; }
  JB_DEVICE bool goes_on() const { return goes_on_; }
  // Whether one segment both enters and leaves the piece.
  JB_DEVICE bool passes_through() const { return inherited_ > walker_.slots; }

  // The node that the piece so many back has published.
  JB_DEVICE Node<State> node(int back) const {
    return Node<State>(plan_, outgoing_ - direction_ * back, feature_);
  }

  // Publishes the block's node. `open` is the last fragment's state, in the last group.
  JB_DEVICE void publish(State open) {
    if (!goes_on_) return;
    if (passes_through()) {
      covered_ = (1 << (__ffs(earlier_ + 1) - 1) / kDigitBits * kDigitBits) - 1;
      nearest_ = combine_nodes(earlier_, covered_);
      open = R::combine(nearest_, open);
    }
    if (walker_.is_last() && has_feature()) node(0).publish(open);
  }

  // The state of the first fragment's segment before this piece. It has to follow `publish`.
  JB_DEVICE State collect() const {
    return R::combine(combine_nodes(earlier_ - covered_, earlier_ - covered_), nearest_);
  }

 private:
  static constexpr int kDigitBits = 4, kLastDigit = (1 << kDigitBits) - 1;

  JB_DEVICE bool has_feature() const { return feature_ < plan_.features; }

  // The number, from one, of the piece that published the `i`th nearest node of the first `end`.
  JB_DEVICE static int publisher(int end, int i) {
    int shift = 0;
    for (; i >= (end & kLastDigit); end >>= kDigitBits, shift += kDigitBits) i -= end & kLastDigit;
    return (end - i) << shift;
  }

  // The state of the last `pieces` of the segment's first `end`. The groups share their nodes.
  JB_DEVICE State combine_nodes(int end, int pieces) const {
    constexpr int kBatch = 4, kPauseNanoseconds = 40;
    State state = R::identity();
    if (pieces == 0) return state;
    int nodes = 0;
    for (; pieces > 0; pieces >>= kDigitBits) nodes += pieces & kLastDigit;
    const int each = plan_.by_groups.divide(nodes + walker_.groups - 1);
    const int last = has_feature() ? least((walker_.group + 1) * each, nodes) : 0;

    JB_NO_UNROLL
    for (int i = walker_.group * each; i < last; i += kBatch) {
      int backs[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k)
        backs[k] = i + k < last ? earlier_ + 1 - publisher(end, i + k) : 0;
      State batch[kBatch];
      for (;; __nanosleep(kPauseNanoseconds)) {
        bool are_there = true;
        JB_UNROLL
        for (int k = 0; k < kBatch; ++k) {
          if (backs[k] > 0) are_there &= node(backs[k]).read(batch[k]);
        }
        if (are_there) break;
      }
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        if (backs[k] > 0) state = R::combine(batch[k], state);
      }
    }

    States<R, 1>* of_groups = exchange<States<R, 1>>();
    __syncthreads();
    of_groups[thread_index()] = {state};
    __syncthreads();
    state = R::identity();
#pragma unroll 4
    for (int i = 0, thread = walker_.lane; i < nodes; i += each, thread += walker_.lanes) {
      state = R::combine(of_groups[thread][0], state);
    }
    return state;
  }

  const RelayPlan& plan_;
  const Walker& walker_;
  const int64_t feature_, outgoing_;
  const int direction_;
  bool goes_on_;
  int earlier_ = 0, inherited_ = 0;
  // The earlier pieces that the block's own node covers, and their state.
  int covered_ = 0;
  State nearest_ = R::identity();
};

}  // namespace baracuda::cuda
