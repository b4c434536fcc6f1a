// Writes a span of global memory in aligned vectors, wherever it starts.
//
//   |.....lll|bbbbbbbb|bbbbbbbb|tt......|      lead and tail byte by byte, the body in vectors

#pragma once

#include "cuda/vectors.cuh"

namespace baracuda::cuda {

template <int kThreads>
class Destination {
 public:
  JB_DEVICE Destination(void* to, int bytes)
      : to_(static_cast<std::byte*>(to)),
        bytes_(bytes),
        lead_(least(-phase_of(to) & (kVectorBytes - 1), bytes)),
        tail_start_(lead_ + ((bytes - lead_) & -kVectorBytes)) {}

  JB_DEVICE int lead() const { return lead_; }

  // Writes `make(offset)` to the body, `kBatch` vectors at a time so that their loads overlap.
  template <int kBatch = 1, class Make>
  JB_DEVICE void write_body(Make make) const {
    // Each warp writes whole cache lines.
    constexpr int kLineBytes = 128, kStride = kThreads * kVectorBytes;
    const int skew = static_cast<int>(reinterpret_cast<uintptr_t>(to_ + lead_) % kLineBytes);
    int at = lead_ + ((thread_index() * kVectorBytes - skew) & (kStride - 1));
    if constexpr (kBatch > 1) {
      for (; at + (kBatch - 1) * kStride < tail_start_; at += kBatch * kStride) {
        Vector vectors[kBatch];
        JB_UNROLL
        for (int i = 0; i < kBatch; ++i) vectors[i] = make(at + i * kStride);
        JB_UNROLL
        for (int i = 0; i < kBatch; ++i) store(to_ + at + i * kStride, vectors[i]);
      }
    }
    JB_NO_UNROLL
    for (; at < tail_start_; at += kStride) store(to_ + at, make(at));
  }

  // Writes the byte `make(offset)` to each place in the lead and the tail.
  template <class Make>
  JB_DEVICE void write_ends(Make make) const {
    const int i = thread_index();
    if (i >= 2 * kVectorBytes) return;
    const int at = i < lead_ ? i : tail_start_ + i - lead_;
    if (at < bytes_) to_[at] = make(at);
  }

 private:
  std::byte* to_;
  int bytes_, lead_, tail_start_;
};

// Copies a span out of a stage. A long one takes fewer instructions in batches.
template <int kThreads, int kBatch = 1>
JB_DEVICE void store_span(void* to, const std::byte* from, int bytes) {
  const Destination<kThreads> destination(to, bytes);
  const int shift = phase_of(from + destination.lead());
  if (shift == 0) {
    destination.template write_body<kBatch>([&](int at) { return load<Vector>(from + at); });
  } else {
    destination.write_body([&](int at) { return load_shifted(from + at - shift, shift); });
  }
  destination.write_ends([&](int at) { return from[at]; });
}

template <int kThreads, class T>
JB_DEVICE void fill_span(T* to, int count, T value) {
  const Destination<kThreads> destination(to, count * static_cast<int>(sizeof(T)));
  destination.write_body([vector = splat(value)](int) { return vector; });
  destination.write_ends([&](int at) { return std::byte(value >> at % sizeof(T) * 8); });
}

}  // namespace baracuda::cuda
