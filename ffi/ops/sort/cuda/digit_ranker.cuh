// Sorts a block's keys by one digit: it finds the *slot* in the tile that each goes to.
//
// A warp has a stretch of the tile, and takes 32 consecutive keys at a time. A vote on each bit
// tells a lane which others have its digit, and the warp counts the digits as it goes. A scan of
// all the warps' counters, digit by digit, then gives where each warp's keys of each digit start.
// Counters are 16 bits wide, so a thread scans a pair of them at once.

#pragma once

#include "cuda/scan.cuh"
#include "ops/sort/cuda/peers.cuh"

namespace baracuda::cuda {

template <int kThreads, int kKeys>
class DigitRanker {
  static constexpr int kWarps = kThreads / kWarpSize;

 public:
  static constexpr int counter_bytes(int pairs) { return kWarps * pairs * sizeof(uint32_t); }

  // Where a thread's key `i` lies in the tile.
  JB_DEVICE static int position(int i) {
    return thread_index() / kWarpSize * (kWarpSize * kKeys) + i * kWarpSize +
           thread_index() % kWarpSize;
  }

  // Digits are below twice `pairs`, which is at most kThreads.
  JB_DEVICE DigitRanker(void* counters, int pairs)
      : counters_(static_cast<uint32_t*>(counters)), pairs_(pairs) {
    JB_NO_UNROLL
    for (int i = thread_index() % kWarpSize; i < pairs; i += kWarpSize) of_warp()[i] = 0;
    __syncwarp();
  }

  JB_DEVICE void set_digit(int i, uint32_t digit) { entries_[i] = digit; }

  // Counts the digits, which have `bits` bits. It ends with a barrier.
  JB_DEVICE void count(int bits) {
    const uint32_t own_lane = 1u << thread_index() % kWarpSize, lower_lanes = own_lane - 1;
    const PeerFinder finder(bits);
    JB_UNROLL
    for (uint32_t& entry : entries_) {
      const uint32_t peers = finder.peers_of(entry);
      uint16_t& counter = reinterpret_cast<uint16_t*>(of_warp())[entry];
      const uint32_t rank = counter + __popc(peers & lower_lanes);
      __syncwarp();
      if (!(peers & ~(lower_lanes | own_lane))) counter = rank + 1;
      __syncwarp();
      entry = afresh(entry + (rank << 16));
    }
    __syncthreads();
  }

  // The tile's counts of the thread's pair of digits, in the two halves. Zero if it has none.
  JB_DEVICE uint32_t pair_counts() const {
    uint32_t counts = 0;
    if (thread_index() >= pairs_) return counts;
    JB_UNROLL
    for (int warp = 0; warp < kWarps; ++warp) counts += counters_[warp * pairs_ + thread_index()];
    return counts;
  }

  // Takes `pair_counts()`, and the keys of all lower digits. It ends with a barrier.
  JB_DEVICE void place_pair(uint32_t counts, uint32_t lower) const {
    if (thread_index() < pairs_) {
      uint32_t starts = lower + ((lower + counts) << 16);
      JB_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) {
        uint32_t& counter = counters_[warp * pairs_ + thread_index()];
        const uint32_t own = counter;
        counter = starts;
        starts += own;
      }
    }
    __syncthreads();
  }

  // Makes `slot` work. After it, the counters' memory is free.
  JB_DEVICE void finish() {
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      entries_[i] = afresh(
          entries_[i] + (reinterpret_cast<const uint16_t*>(of_warp())[entries_[i] & 0xffff] << 16));
    }
  }

  JB_DEVICE int slot(int i) const { return entries_[i] >> 16; }

  JB_DEVICE static uint32_t sum_of_halves(uint32_t counts) {
    return (counts & 0xffff) + (counts >> 16);
  }

 private:
  JB_DEVICE uint32_t* of_warp() const { return counters_ + thread_index() / kWarpSize * pairs_; }

  uint32_t* counters_;
  int pairs_;
  // A digit in the lower half, and its key's rank in the upper.
  uint32_t entries_[kKeys];
};

}  // namespace baracuda::cuda
