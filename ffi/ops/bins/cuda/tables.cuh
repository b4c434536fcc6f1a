// A table in shared memory for each warp of a block, which adds a *step* of 32 addends at a time.
//
// An addend is one of a slice's equal *parts*, with `kFeatures` terms. A small table has several
// *copies* of each bin, which keep more lanes apart. So a segment has a *column* for each part of
// each copy, and a thread keeps to one of those.
//
// Integers are added by atomics, since their sums are the same in any order. For floats, the lanes
// that have the same id and column, its *peers*, first add their terms in a fixed order, and one of
// them then adds that to the bin.
//
// Most lanes have no peer. So each *claims* its bin, by exchanging the sum there for a mark, and
// only those that come *late*, and get the mark, look for their peers. Who is late may change from
// run to run, but neither their number does nor what is added. A step in which they are many is
// *crowded*, and all its lanes find their peers by votes.

#pragma once

#include <limits>

#include "cuda/peers.cuh"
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
  JB_DEVICE explicit Tables(int segments, int parts = 1, int copies = 1)
      : segments_(segments),
        parts_(parts),
        columns_(parts * copies),
        own_(uniform(table(threadIdx.x / kWarpSize)) + threadIdx.x % columns_),
        in_column_(columns_ == 1 ? kAllLanes : __match_any_sync(kAllLanes, threadIdx.x % columns_)),
        votes_(std::bit_width(segments_ - 1)) {
    for (int i = lane(); i < bytes(segments_, columns_) / kVectorBytes; i += kWarpSize)
      reinterpret_cast<Vector*>(table(threadIdx.x / kWarpSize))[i] = {};
    __syncwarp();
  }

  // The whole warp has to call it.
  template <int kSteps>
  JB_DEVICE void add(Pack<Own, kSteps> batch) {
    if constexpr (std::is_integral_v<T>) {
      JB_UNROLL
      for (const Own& addend : batch.item) add_atomically(addend);
    } else if (--crowded_batches_ >= 0 || !add_by_claims(batch)) {
      add_by_votes(batch);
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

  // It is false if a step is crowded, and then leaves the batch with the steps from that one on.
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
    constexpr int kMaxLate = 6;
    // It is a signalling NaN, which no addition gives.
    constexpr Word kMark = std::bit_cast<Word>(std::numeric_limits<T>::infinity()) + 1;
    const bool counts = id < segments_;
    Terms sums;
    JB_UNROLL
    for (int i = 1; i < kFeatures; ++i) sums[i] = counts ? bin(id, i) : 0;
    const Word held = counts ? atomicExch(reinterpret_cast<Word*>(&bin(id, 0)), kMark) : kMark;
    sums[0] = bit_cast<T>(held);
    __syncwarp();
    if (const uint32_t late = __ballot_sync(kAllLanes, counts && held == kMark)) {
      if (__popc(late) > kMaxLate) {
        if (held != kMark) bin(id, 0) = sums[0];
        __syncwarp();
        return false;
      }
      share_terms(id, terms, late);
    }
    if (held != kMark) {
      JB_UNROLL
      for (int i = 0; i < kFeatures; ++i) bin(id, i) = sums[i] + terms[i];
    }
    __syncwarp();
    return true;
  }

  // Gives each of some `lanes`, and all its peers, the totals of their terms.
  JB_DEVICE void share_terms(uint32_t id, Terms& terms, uint32_t lanes) const {
    const auto highest = [](uint32_t lanes) { return kWarpSize - 1 - __clz(lanes); };
    JB_NO_UNROLL
    while (lanes) {
      // The middle test is known when compiling for one column, and then removes the last.
      const bool is_peer = id == __shfl_sync(kAllLanes, id, highest(lanes)) &&
                           (in_column_ == kAllLanes || in_column_ >> highest(lanes) & 1);
      uint32_t peers = __ballot_sync(kAllLanes, is_peer);
      lanes &= ~peers;
      Terms totals = {};
      JB_NO_UNROLL
      do {
        JB_UNROLL
        for (int i = 0; i < kFeatures; ++i)
          totals[i] += __shfl_sync(kAllLanes, terms[i], highest(peers));
      } while (peers ^= 1u << highest(peers));
      if (is_peer) terms = totals;
    }
  }

  template <int kSteps>
  JB_DEVICE void add_by_votes(const Pack<Own, kSteps>& batch) const {
    // Within a long run of one id, a lane can first add up its batch by itself.
    Own run = batch[0];
    bool is_run = true;
    JB_UNROLL
    for (int i = 1; i < kSteps; ++i) is_run &= batch[i].id == run.id;
    if (__all_sync(kAllLanes, is_run)) {
      JB_UNROLL
      for (int i = 1; i < kSteps; ++i) combine_into<SumOf<T>>(run.terms, batch[i].terms);
      return add_with_peers(run, peers_of(run.id));
    }
    uint32_t peers[kSteps];
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) peers[i] = peers_of(batch[i].id);
    JB_UNROLL
    for (int i = 0; i < kSteps; ++i) add_with_peers(batch[i], peers[i]);
  }

  // A lane whose id is out of range is no one's peer, and not its own.
  JB_DEVICE uint32_t peers_of(uint32_t id) const {
    const bool counts = id < segments_;
    return votes_.peers_of(id) & __ballot_sync(kAllLanes, counts) & (counts ? in_column_ : 0);
  }

  // In each round, every other one of the peers that are left takes the next one's terms.
  JB_DEVICE void add_with_peers(Own addend, uint32_t peers) const {
    const uint32_t lower = peers & lanes_below();
    uint32_t higher = peers & ~(2 * lanes_below() + 1);
    JB_NO_UNROLL
    for (uint32_t rank = __popc(lower); __any_sync(kAllLanes, higher); rank /= 2) {
      JB_UNROLL
      for (T& term : addend.terms.item) {
        const T next = __shfl_sync(kAllLanes, term, __ffs(higher) - 1);
        if (higher) term += next;
      }
      higher &= __ballot_sync(kAllLanes, rank % 2 == 0);
    }
    if (peers && !lower) {
      JB_UNROLL
      for (int i = 0; i < kFeatures; ++i) addend.terms[i] += bin(addend.id, i);
      JB_UNROLL
      for (int i = 0; i < kFeatures; ++i) bin(addend.id, i) = addend.terms[i];
    }
    __syncwarp();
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
          if (warp * kWarpSize < blockDim.x) totals[i] += table(warp)[i * plane() + place];
        }
      }
      JB_UNROLL
      for (int i = 0; i < kFeatures; ++i) use(place, i, totals[i]);
    }
  }

  const uint32_t segments_, parts_, columns_;
  // The thread's column of its warp's table, and the lanes that share it.
  T* const own_;
  const uint32_t in_column_;
  const PeerFinder<14> votes_;
  // So many more are taken to be crowded without a try.
  int crowded_batches_ = 0;
};

}  // namespace baracuda::cuda
