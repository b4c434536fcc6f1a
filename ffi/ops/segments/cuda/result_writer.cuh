// Writes a reduction's results as its groups close them. That suits slices so wide that a warp has
// few groups, and that a group's writes are coalesced. A thread has `kSize` consecutive features.

#pragma once

#include "ops/segments/cuda/crossings.cuh"
#include "ops/segments/cuda/walker.cuh"

namespace baracuda::cuda {

// What a fragment needs to be written: its slice, and above that its number of terms. It is zero
// for one that is no whole segment.
using ResultItem = uint32_t;

template <class R, int kSize>
class ResultWriter {
  using State = typename R::State;
  using Result = typename R::Result;
  using LaneStates = States<R, kSize>;

 public:
  // Builds the map, whose counts have to be there. It needs a barrier before `close`. A thread
  // whose `feature` is past the last writes nothing.
  JB_DEVICE ResultWriter(const ReduceSegmentsPlan& plan, const R& reducer, const Portion& portion,
                         const SlotMap& map, const Crossings& crossings, const Walker& walker,
                         int64_t feature, int items_offset)
      : plan_(plan),
        reducer_(reducer),
        portion_(portion),
        map_(map),
        crossings_(crossings),
        walker_(walker),
        feature_(feature),
        items_offset_(items_offset),
        first_segment_(portion.row * plan.partition.segments + portion.first_segment),
        result_(reinterpret_cast<Result*>(plan.result) + first_segment_ * plan.features + feature) {
    map.build();
    crossings.record();
    map.rank_fragments();
    JB_NO_UNROLL
    for (int i = map.rank_at(most(portion.slots() - 1, 0)) - thread_index(); i >= 0;
         i -= kPortionThreads) {
      items()[i] = 0;
    }
    __syncthreads();
    JB_NO_UNROLL
    for (int slice = crossings.first_slice() + thread_index(); slice < crossings.end_slice();
         slice += kPortionThreads) {
      if (const int terms = terms_of(slice); terms > 0) {
        items()[map.rank_at(map.extent(slice).begin)] = slice | terms << 16;
      }
    }
    first_rank_ = rank_ = map.rank_at(walker.first);
  }

  // Takes the stretch's fragments in turn. The first has to wait for earlier stretches' part of it.
  JB_DEVICE void close(const LaneStates& states) {
    if (rank_ == first_rank_) {
      first_states() = states;
    } else {
      write(rank_, states);
    }
    ++rank_;
  }

  // Takes the stretch's last fragment, and writes all that is left.
  JB_DEVICE void finish(LaneStates open) const {
    const bool closed_any = rank_ != first_rank_;
    const LaneStates carried = walker_.carry<R>(open, closed_any);
    if (!has_feature()) return;
    if (closed_any) {
      complete(first_rank_ == 0 ? crossings_.first_states<State>() : nullptr, first_rank_,
               combined<R>(carried, first_states()));
    }
    if (walker_.is_last()) complete(crossings_.last_states<State>(), rank_, open);

    const int end = walker_.group < walker_.groups ? crossings_.end_slice() : 0;
    JB_NO_UNROLL
    for (int slice = crossings_.first_slice() + walker_.group; slice < end;
         slice += walker_.groups) {
      if (terms_of(slice) > 0) continue;
      const int64_t row = portion_.row + plan_.partition.by_segments.divide(slice);
      const Result fills[] = {plan_.fill_of<Result>(row, feature_),
                              plan_.fill_of<Result>(row, feature_ + 1)};
      store_results(slice, [&](int i) { return fills[i % 2]; });
    }
  }

 private:
  JB_DEVICE ResultItem* items() const {
    return reinterpret_cast<ResultItem*>(dynamic_shared() + items_offset_);
  }

  // In registers, these would be copied at every turn of the caller's loop.
  JB_DEVICE static LaneStates& first_states() {
    __shared__ alignas(kVectorBytes) LaneStates states[kPortionThreads];
    return states[thread_index()];
  }

  JB_DEVICE bool has_feature() const { return feature_ < plan_.features; }

  JB_DEVICE int terms_of(int slice) const {
    const int slots = map_.extent(slice).slots();
    return least(plan_.terms_of(first_segment_ + slice, slots), slots);
  }

  template <class Make>
  JB_DEVICE void store_results(int slice, Make make) const {
    constexpr int kAtOnce = least<int>(kSize, kVectorBytes / sizeof(Result));
    JB_UNROLL
    for (int first = 0; first < kSize; first += kAtOnce) {
      Pack<Result, kAtOnce> results;
      JB_UNROLL
      for (int i = 0; i < kAtOnce; ++i) results[i] = make(first + i);
      store_global(result_ + slice * plan_.features + first, results);
    }
  }

  JB_DEVICE void write(int rank, const LaneStates& states) const {
    const ResultItem item = items()[rank];
    if (item == 0 || !has_feature()) return;
    const int slice = item & 0xffff, row = plan_.partition.by_segments.divide(slice);
    store_results(slice, [&](int i) {
      return plan_.finish(reducer_, states[i], item >> 16, portion_.row + row,
                          row * plan_.partition.size);
    });
  }

  JB_DEVICE void complete(State* partial, int rank, const LaneStates& states) const {
    if (!partial) return write(rank, states);
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) partial[feature_ + i] = states[i];
  }

  const ReduceSegmentsPlan& plan_;
  const R& reducer_;
  const Portion& portion_;
  const SlotMap& map_;
  const Crossings& crossings_;
  const Walker& walker_;
  const int64_t feature_;
  const int items_offset_;
  const int64_t first_segment_;
  Result* const result_;
  int first_rank_, rank_;
};

}  // namespace baracuda::cuda
