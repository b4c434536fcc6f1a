// A table in shared memory for each of a block's first warps, which adds a *step* of 32 addends at
// a time.
//
// An addend is one of a slice's equal *parts*, with `kFeatures` terms. A small table has several
// *copies* of each bin, which keep more lanes apart. So a segment has a *column* for each part of
// each copy, and a thread keeps to one of those.
//
// Integers are added by atomics, since their sums are the same in any order. For floats, the lanes
// that have the same id and column, its *peers*, are linked into a *chain*, from the lowest lane to
// the highest. The first adds the bin to its terms, and the last writes the chain's total there.
//
// Most lanes have no peer. So each *claims* its bin, by exchanging what is there for a mark with
// its own number. The first gets the sum, and those that come *late* get the mark of the one
// before. Hopper serves the lanes in their order, but CUDA promises none. Where they come in
// another, or the step is *crowded* with late ones, they match their ids instead, and form the same
// chains.

#pragma once

#include <limits>

#include "cuda/reduce.cuh"
#include "ops/bins/bins.h"

namespace baracuda::cuda {

// Any id that is out of range leaves its terms out.
inline constexpr uint32_t kNoId = ~0u;

template <class T, int kFeatures>
struct Addend {
  uint32_t id;
  Pack<T, kFeatures> terms;
};

template <class T, int kFeatures>
class Tables {
  using Terms = Pack<T, kFeatures>;
  using Own = Addend<T, kFeatures>;

 public:
  // Each warp's takes so much of the dynamic shared memory.
  JB_INLINE static int bytes(int segments, int columns) {
    return whole_vectors(segments * columns * sizeof(Terms));
  }

  // A thread takes the part `thread_index() % parts`.
  JB_DEVICE Tables(int warps, int segments, int parts = 1, int copies = 1)
      : warps_(warps),
        segments_(segments),
        parts_(parts),
        columns_(parts * copies),
        own_(uniform(table(threadIdx.x / kWarpSize)) + threadIdx.x % columns_),
        in_column_(columns_ == 1 ? kAllLanes
                                 : __match_any_sync(kAllLanes, threadIdx.x % columns_)) {
    const int vectors =
        threadIdx.x / kWarpSize < warps_ ? bytes(segments_, columns_) / kVectorBytes : 0;
    for (int i = lane(); i < vectors; i += kWarpSize)
      reinterpret_cast<Vector*>(table(threadIdx.x / kWarpSize))[i] = {};
    __syncwarp();
  }

  // The whole warp has to call it.
  template <int kSteps>
  JB_DEVICE void add(Pack<Own, kSteps> batch) {
    if constexpr (std::is_integral_v<T>) {
      JB_UNROLL
      for (const Own& addend : batch.item) add_atomically(addend);
    } else if (is_in_runs(batch)) {
      JB_UNROLL
      for (int i = 1; i < kSteps; ++i) combine_into<SumOf<T>>(batch[0].terms, batch[i].terms);
      add_with_peers(batch[0], peers_of(batch[0].id));
    } else if (--crowded_batches_ >= 0 || !add_by_claims(batch)) {
      add_by_matches(batch);
    }
  }

  // Adds up the warps' tables and their copies. The whole block has to call it.
  JB_DEVICE void write_totals(T* totals) const {
    if (columns_ == parts_)
      return add_warps([&](int part, int i, T total) { totals[part * kFeatures + i] = total; });
    add_warps([&](int part, int i, T total) { table(0)[i * plane() + part] = total; });
    __syncthreads();
    JB_NO_UNROLL
    for (uint32_t bin = threadIdx.x; bin < segments_ * parts_ * kFeatures; bin += blockDim.x) {
      const uint32_t part = bin / kFeatures, first = part / parts_ * columns_ + part % parts_;
      totals[bin] = reduce_column<SumOf<T>, 8>(table(0) + bin % kFeatures * plane() + first, parts_,
                                               columns_ / parts_);
    }
  }

 private:
  // The type that CUDA's atomics take.
  using Word = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;

  JB_DEVICE T* table(int warp) const {
    return reinterpret_cast<T*>(dynamic_shared() + warp * bytes(segments_, columns_));
  }

  // A plane for each feature spreads the lanes over all the banks.
  JB_DEVICE uint32_t plane() const { return segments_ * columns_; }
  JB_DEVICE T& bin(uint32_t id, int feature) const {
    return own_[feature * plane() + id * columns_];
  }

  // Shared memory adds eight bytes only in a loop of attempts, so their halves go one by one.
  JB_DEVICE void add_atomically(const Own& addend) const {
    if (addend.id >= segments_) return;
    JB_UNROLL
    for (int i = 0; i < kFeatures; ++i) {
      uint32_t* const halves = reinterpret_cast<uint32_t*>(&bin(addend.id, i));
      const uint32_t low = addend.terms[i], before = atomicAdd(halves, low);
      if constexpr (sizeof(T) == 8)
        atomicAdd(halves + 1, (addend.terms[i] >> 32) + (before > ~low));
    }
  }

  // Within a long run of one id, a lane can first add up its batch by itself.
  template <int kSteps>
  JB_DEVICE static bool is_in_runs(const Pack<Own, kSteps>& batch) {
    bool is_run = true;
    JB_UNROLL
    for (int i = 1; i < kSteps; ++i) is_run &= batch[i].id == batch[0].id;
    return __all_sync(kAllLanes, is_run);
  }

  // It is false if a step has to be matched. The steps before that one are then left out.
  template <int kSteps>
  JB_DEVICE bool add_by_claims(Pack<Own, kSteps>& batch) {
    constexpr int kBatchesBeforeRetry = 7;
    JB_UNROLL
    for (Own& addend : batch.item) {
      if (!add_by_claims(addend.id, addend.terms)) {
        crowded_batches_ = kBatchesBeforeRetry;
        return false;
      }
      addend.id = kNoId;
    }
    return true;
  }

  JB_DEVICE bool add_by_claims(uint32_t id, Terms terms) const {
    // A claim takes longer the more lanes agree, and a match the more they differ.
    constexpr int kMaxLate = 24;
    // Each mark is a signalling NaN, which no addition gives.
    constexpr Word kMarks = std::bit_cast<Word>(std::numeric_limits<T>::infinity()) + kWarpSize;
    const bool counts = id < segments_;
    Terms sums;
    JB_UNROLL
    for (int i = 1; i < kFeatures; ++i) sums[i] = counts ? bin(id, i) : 0;
    const Word held =
        counts ? atomicExch(reinterpret_cast<Word*>(&bin(id, 0)), kMarks + lane()) : 0;
    sums[0] = bit_cast<T>(held);
    const bool is_late = held - kMarks < kWarpSize;
    if (!is_late) combine_into<SumOf<T>>(terms, sums);
    __syncwarp();
    bool is_last = counts;
    if (const uint32_t late = __ballot_sync(kAllLanes, is_late)) {
      const int before = is_late ? held % kWarpSize : lane();
      // A link to a higher lane makes the step look crowded.
      const uint32_t followed =
          __reduce_or_sync(kAllLanes, before > lane() ? kAllLanes : uint32_t{is_late} << before);
      if (__popc(followed) > kMaxLate) {
        if (counts && !is_late) bin(id, 0) = sums[0];
        __syncwarp();
        return false;
      }
      is_last &= !(followed >> lane() & 1);
      add_along_chains(terms, before, late);
    }
    if (is_last) write_bin(id, terms);
    __syncwarp();
    return true;
  }

  template <int kSteps>
  JB_DEVICE void add_by_matches(const Pack<Own, kSteps>& batch) const {
    uint32_t peers[kSteps];
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) peers[i] = peers_of(batch[i].id);
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) add_with_peers(batch[i], peers[i]);
  }

  // A lane whose id is out of range is no one's peer, and not its own.
  JB_DEVICE uint32_t peers_of(uint32_t id) const {
    return __match_any_sync(kAllLanes, id) & (id < segments_ ? in_column_ : 0);
  }

  JB_DEVICE void add_with_peers(Own addend, uint32_t peers) const {
    const uint32_t lower = peers & lanes_below();
    if (peers && !lower) {
      JB_UNROLL
      for (int i = 0; i < kFeatures; ++i) addend.terms[i] += bin(addend.id, i);
    }
    __syncwarp();
    if (const uint32_t late = __ballot_sync(kAllLanes, lower))
      add_along_chains(addend.terms, kWarpSize - 1 - __clz(lower), late);
    if (peers >> lane() == 1) write_bin(addend.id, addend.terms);
    __syncwarp();
  }

  // Adds the terms of all its lower peers to those of each of the `linked` lanes, which has one
  // `before` it. In each round a link reaches twice as far.
  JB_DEVICE static void add_along_chains(Terms& terms, int before, uint32_t linked) {
    bool is_linked = linked >> lane() & 1;
    JB_NO_UNROLL
    while (true) {
      JB_UNROLL
      for (T& term : terms.item) {
        const T lower = __shfl_sync(kAllLanes, term, before);
        if (is_linked) term += lower;
      }
      is_linked = is_linked && linked >> before & 1;
      if (!(linked = __ballot_sync(kAllLanes, is_linked))) return;
      before = __shfl_sync(kAllLanes, before, before);
    }
  }

  JB_DEVICE void write_bin(uint32_t id, const Terms& sums) const {
    JB_UNROLL
    for (int i = 0; i < kFeatures; ++i) bin(id, i) = sums[i];
  }

  // Calls `use(place in a plane, feature, total)`, which may write there in the first table. The
  // loop of `reduce_column` would keep the loads of one place from overlapping the next one's.
  template <class Use>
  JB_DEVICE void add_warps(Use use) const {
    __syncthreads();
#pragma unroll(kFeatures == 1 ? 4 : 1)
    for (int place = thread_index(); place < plane(); place += blockDim.x) {
      Terms totals = {};
      JB_UNROLL
      for (int warp = 0; warp < BinsPlan::kMaxWarps; ++warp) {
        JB_UNROLL
        for (int i = 0; i < kFeatures; ++i) {
          if (warp < warps_) totals[i] += table(warp)[i * plane() + place];
        }
      }
      JB_UNROLL
      for (int i = 0; i < kFeatures; ++i) use(place, i, totals[i]);
    }
  }

  const uint32_t warps_, segments_, parts_, columns_;
  // The thread's column of its warp's table, and the lanes that share it.
  T* const own_;
  const uint32_t in_column_;
  // So many more are taken to be crowded without a try.
  int crowded_batches_ = 0;
};

}  // namespace baracuda::cuda
