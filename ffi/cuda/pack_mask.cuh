// Turns booleans in global memory into bits in shared memory.

#pragma once

#include "cuda/vectors.cuh"

namespace baracuda::cuda {

// Packs `count` booleans, rounded up to whole vectors. Each thread loads `kBatch` vectors at a
// time, and may write zeros for the rest of its last batch.
template <int kThreads, int kBatch>
JB_DEVICE void pack_mask(const Input& mask, const std::byte* from, int count, uint16_t* bits) {
  const auto pack = [&](int i, const Vector& flags) {
    // Two words' flags interleave in the nibbles of one, which a product then gathers.
    uint32_t bytes[2];
    JB_UNROLL
    for (int k = 0; k < 2; ++k) {
      bytes[k] = ((flags.word[2 * k] + (flags.word[2 * k + 1] << 4)) & 0x11111111) * 0x01020408;
    }
    bits[i] = bytes[0] >> 24 | bytes[1] >> 24 << 8;
  };
  if (phase_of(from) != 0 || !mask.holds(from, whole_vectors(count))) {
    JB_NO_UNROLL
    for (int i = thread_index(); i * kVectorBytes < count; i += kThreads) {
      const std::byte* at = from + i * kVectorBytes;
      const bool is_whole = phase_of(at) == 0 && mask.holds(at, kVectorBytes);
      pack(i, is_whole ? load<Vector>(at) : Input::gather_bytes(mask, at));
    }
    return;
  }
  JB_NO_UNROLL
  for (int i = thread_index(); i * kVectorBytes < count; i += kBatch * kThreads) {
    Vector batch[kBatch] = {};
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const int at = (i + k * kThreads) * kVectorBytes;
      if (at < count) batch[k] = load<Vector>(from + at);
    }
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) pack(i + k * kThreads, batch[k]);
  }
}

}  // namespace baracuda::cuda
