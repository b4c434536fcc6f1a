// Sorts a block's *entries*: ascending words, to whose top bits the numbers of their bins are
// added.
//
// A warp has a stretch of the tile, and a counter for each bin. A scan of all the counters, bin by
// bin, gives where each warp's entries of each bin start. An atomic addition then takes an entry's
// *slot*, with a third of the instructions that votes would need.
//
// That is stable if the lanes that share a counter are served in their order. Hopper was seen to do
// so, but CUDA promises no order. So the sorted entries are compared, and any that descend are
// exchanged.

#pragma once

#include "cuda/scan.cuh"

namespace baracuda::cuda {

template <int kThreads, int kEach>
class CountingSort {
  static constexpr int kWarps = kThreads / kWarpSize;
  // A thread takes so many entries with no branch between them.
  static constexpr int kBatch = 4;

 public:
  // It takes so much from the start of the dynamic shared memory.
  JB_INLINE static constexpr int shared_bytes(int capacity, int bins) {
    return (kWarpSize + capacity + (kWarps + 1) * bins) * sizeof(uint32_t);
  }

  // For `count` entries, up to kEach for each thread. An entry's bin is in its bits from `shift`
  // on.
  JB_DEVICE CountingSort(int count, int bins, int shift)
      : count_(count),
        bins_(bins),
        shift_(shift),
        sorted_(uniform(reinterpret_cast<uint32_t*>(dynamic_shared()) + kWarpSize)),
        own_(uniform(counters(thread_index() / kWarpSize))) {
    const int stretch = ceil_div<uint32_t>(count, kBatch * kThreads) * kBatch * kWarpSize;
    begin_ = uniform(thread_index() / kWarpSize * stretch);
    in_warp_ = least(count - begin_, stretch);
  }

  // Where the thread's entry `i` lies in the tile, and where its warp's end.
  JB_DEVICE int position(int i) const { return begin_ + i * kWarpSize + lane(); }
  JB_DEVICE int end_of_warp() const { return begin_ + in_warp_; }

  JB_DEVICE uint32_t bin_of(uint32_t entry) const { return entry >> shift_; }

  // Calls `use(i)` for each of the thread's entries, and for a few beyond.
  template <class Use>
  JB_DEVICE void for_each_step(Use use) const {
    for_each_from(0, use);
  }

  // Calls `found(bin, first slot, entries)` for each bin, in thread `bin % kThreads`. It ends with
  // a barrier.
  template <class Found>
  JB_DEVICE void count(const uint32_t (&entries)[kEach], Found found) const {
    JB_NO_UNROLL
    for (int bin = lane(); bin < bins_; bin += kWarpSize) own_[bin] = 0;
    if (thread_index() == 0) sorted_[-1] = 0;
    __syncwarp();
    const auto add = [&](int i) { atomicAdd(own_ + bin_of(afresh(entries[i])), 1); };
    for_each_batch(0, in_whole_batches(), [&](int first) { for_each_in_batch(first, add); });
    for_each_from(in_whole_batches(), [&](int i) {
      if (has(i)) add(i);
    });
    __syncthreads();

    // This loop's bounds are not uniform, since those made `sort_tiles_by_bucket` 4% slower.
    uint32_t earlier = 0;
    JB_NO_UNROLL
    for (int bin = thread_index(); bin - thread_index() < bins_; bin += kThreads) {
      uint32_t total = 0;
      if (bin < bins_) {
        JB_UNROLL
        for (int other = 0; other < kWarps; ++other) total += counters(other)[bin];
      }
      const Scanned scanned = scan_sum<kThreads>(total);
      if (bin < bins_) {
        uint32_t slot = earlier + scanned.before;
        found(bin, slot, total);
#pragma unroll 8
        for (int other = 0; other < kWarps; ++other) slot += replace(counters(other)[bin], slot);
      }
      earlier += scanned.total;
      __syncthreads();
    }
  }

  // If it `reports`, it calls `placed(entry, slot)` in the entries' first order. A barrier has to
  // follow.
  template <class Placed>
  JB_DEVICE void place(const uint32_t (&entries)[kEach], bool reports, Placed placed) const {
    // Lanes that share a counter take turns, so where neighbours do, the first adds for them all.
    const bool has_runs = __popc(heads(bin_of(entries[0]))) <= kFewRuns;
    const int plain = has_runs || reports ? 0 : in_whole_batches();
    for_each_batch(0, plain, [&](int first) {
      uint32_t slots[kBatch];
      for_each_in_batch(first,
                        [&](int i) { slots[i - first] = atomicAdd(own_ + bin_of(entries[i]), 1); });
      for_each_in_batch(first, [&](int i) { sorted_[slots[i - first]] = entries[i]; });
    });
    for_each_from(plain, [&](int i) {
      const uint32_t slot = take_run(has(i) ? bin_of(afresh(entries[i])) : kNoBin);
      if (has(i)) sorted_[slot] = entries[i];
      if (has(i) && reports) placed(entries[i], slot);
    });
  }

  JB_DEVICE void place(const uint32_t (&entries)[kEach]) const { place(entries, false, Ignore{}); }

  // Calls `use(entry, slot)` in the sorted order. If entries have to be exchanged, it calls
  // `placed` for those, and then starts again.
  template <class Placed, class Use>
  JB_DEVICE void finish(bool reports, Placed placed, Use use) const {
    while (true) {
      bool descends = false;
#pragma unroll 4
      for (int slot = thread_index(); slot < count_; slot += kThreads) {
        const uint32_t entry = sorted_[slot];
        descends |= sorted_[slot - 1] > entry;
        use(entry, slot);
      }
      if (!__syncthreads_or(descends)) return;
      JB_NO_UNROLL
      for (int parity = 0; parity < 2; ++parity) {
        JB_NO_UNROLL
        for (int slot = 2 * thread_index() + parity; slot + 1 < count_; slot += 2 * kThreads) {
          if (sorted_[slot] < sorted_[slot + 1]) continue;
          sorted_[slot] = replace(sorted_[slot + 1], sorted_[slot]);
          if (!reports) continue;
          placed(sorted_[slot], slot);
          placed(sorted_[slot + 1], slot + 1);
        }
        __syncthreads();
      }
    }
  }

  template <class Use>
  JB_DEVICE void finish(Use use) const {
    finish(false, Ignore{}, use);
  }

  // A word for each entry, which the caller may use until `count`.
  JB_DEVICE uint32_t* unused() const { return sorted_; }

  // The memory behind the entries, which the caller may use after `place` and its barrier.
  JB_DEVICE uint32_t* spent() const { return counters(0); }

  // A word for each bin, which the sort leaves to its caller.
  JB_DEVICE uint32_t* spare() const { return uniform(counters(kWarps)); }

 private:
  static constexpr int kFewRuns = 12;
  static constexpr uint32_t kNoBin = ~0u;

  struct Ignore {
    JB_DEVICE void operator()(uint32_t, uint32_t) const {}
  };

  JB_DEVICE uint32_t* counters(int warp) const { return sorted_ + count_ + warp * bins_; }

  JB_DEVICE bool has(int i) const { return i * kWarpSize < in_warp_ - lane(); }

  JB_DEVICE int in_whole_batches() const { return in_warp_ & -(kBatch * kWarpSize); }

  // Takes the batches that start between two positions of the warp's stretch.
  template <class Use>
  JB_DEVICE static void for_each_batch(int begin, int end, Use use) {
    if (begin >= end) return;
    JB_UNROLL
    for (int first = 0; first < kEach; first += kBatch) {
      if (first * kWarpSize >= end) break;
      if (first * kWarpSize >= begin) use(first);
    }
  }

  template <class Use>
  JB_DEVICE void for_each_from(int begin, Use use) const {
    for_each_batch(begin, in_warp_, [&](int first) { for_each_in_batch(first, use); });
  }

  template <class Use>
  JB_DEVICE static void for_each_in_batch(int first, Use use) {
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) use(first + k);
  }

  // The lanes that start a run of one bin.
  JB_DEVICE static uint32_t heads(uint32_t bin) {
    return __ballot_sync(kAllLanes, __shfl_up_sync(kAllLanes, bin, 1) != bin) | 1;
  }

  JB_DEVICE uint32_t take_run(uint32_t bin) const {
    const uint32_t all = heads(bin), later = all >> lane() >> 1;
    const int behind = __clz(all << (kWarpSize - 1 - lane()));
    uint32_t first = 0;
    if (behind == 0 && bin != kNoBin)
      first = atomicAdd(own_ + bin, later ? __ffs(later) : kWarpSize - lane());
    return __shfl_sync(kAllLanes, first, lane() - behind) + behind;
  }

  const int count_, bins_, shift_;
  // It starts on a line, after a zero that no entry lies below.
  uint32_t* const sorted_;
  // The warp's counters, and its stretch of the tile.
  uint32_t* const own_;
  int begin_, in_warp_;
};

}  // namespace baracuda::cuda
