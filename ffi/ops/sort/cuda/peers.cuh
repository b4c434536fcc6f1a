// Finds the lanes of a warp that hold the same small number, with a vote on each of its bits. The
// instruction that does this takes longer the more the numbers differ.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

class PeerFinder {
  static constexpr int kMaxBits = 12;

 public:
  // For numbers of up to `bits` bits, which are at most `kMaxBits`.
  JB_DEVICE explicit PeerFinder(int bits) : bits_(bits), minus_one_((bits - 32) >> 31) {}

  // The whole warp has to call it.
  JB_DEVICE uint32_t peers_of(uint32_t number) const {
    const auto agree = [&](uint32_t peers, int bit) {
      return all_of(peers, lanes_with_bit(number, bit), lanes_with_bit(number, bit + 1));
    };
    uint32_t peers = agree(agree(agree(kAllLanes, 0), 2), 4);
    JB_UNROLL
    for (int bit = 6; bit < kMaxBits; bit += 2) {
      if (bits_ <= bit) break;
      peers = agree(peers, bit);
    }
    return peers;
  }

 private:
  // The lanes whose numbers have this lane's `bit`. The votes keep the integer units busy, so the
  // inversion is a product, which runs beside them.
  JB_DEVICE uint32_t lanes_with_bit(uint32_t number, int bit) const {
    uint32_t lanes;
    asm volatile(
        "{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
        "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set mad.lo.u32 %0, %0, %3, %3; }"
        : "=&r"(lanes)
        : "r"(number), "r"(1u << bit), "r"(minus_one_));
    return lanes;
  }

  // `a & b & c` in one instruction.
  JB_DEVICE static uint32_t all_of(uint32_t a, uint32_t b, uint32_t c) {
    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  }

  int bits_;
  // The compiler must not know its value, or it would undo the product.
  int minus_one_;
};

}  // namespace baracuda::cuda
