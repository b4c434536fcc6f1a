// A block's transfers of contiguous bytes between global and shared memory.
//
// Global memory is always accessed in aligned vectors, wherever a span starts. That is why an odd
// shape costs no more than a round one.

#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/vectors.cuh"

namespace baracuda::cuda {

// The shared memory for a span at any phase, with room for a shifted read of its end.
JB_INLINE constexpr int stage_bytes(int bytes) {
  return round_up(bytes, kVectorBytes) + 2 * kVectorBytes;
}

// Starts copying `count` vectors, each to `place(offset)` for its offset in bytes.
template <class Place>
JB_DEVICE void start_vectors(const Input& input, const std::byte* from, int count, Place place) {
  const bool aligned = phase_of(from) == 0;
  const int first = thread_index() * kVectorBytes, end = count * kVectorBytes;
  if (aligned && input.holds_vectors(from, count)) {
    for (int at = first; at < end; at += kThreads * kVectorBytes) {
      __pipeline_memcpy_async(place(at), from + at, kVectorBytes);
    }
    return;
  }
  JB_NO_UNROLL
  for (int at = first; at < end; at += kThreads * kVectorBytes) {
    if (aligned && input.holds_vectors(from + at, 1)) {
      __pipeline_memcpy_async(place(at), from + at, kVectorBytes);
    } else {
      store(place(at), Input::gather_bytes(input, from + at));
    }
  }
}

// Starts copying a span into `stage`, and returns where it will begin.
JB_DEVICE std::byte* start_span(const Input& input, const std::byte* from, int bytes,
                                std::byte* stage) {
  const int phase = phase_of(from);
  start_vectors(input, from - phase, ceil_div<uint32_t>(phase + bytes, kVectorBytes),
                [&](int at) { return stage + at; });
  return stage + phase;
}

// Waits for all the copies that the block has started.
JB_DEVICE void finish_spans() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// A vector of shared memory that starts `shift` bytes after an aligned address.
JB_DEVICE Vector load_shifted(const std::byte* aligned, int shift) {
  return shift_down(load<Vector>(aligned), load<Vector>(aligned + kVectorBytes), shift);
}

// A destination as a head of single bytes, a body of aligned vectors, and a tail.
class Destination {
 public:
  JB_DEVICE Destination(void* to, int bytes)
      : to_(static_cast<std::byte*>(to)),
        bytes_(bytes),
        head_(least(-phase_of(to) & (kVectorBytes - 1), bytes)),
        tail_start_(head_ + ((bytes - head_) & -kVectorBytes)) {}

  JB_DEVICE int head() const { return head_; }

  // Writes `make(offset)` to the body, `kBatch` vectors at a time so that their loads overlap.
  template <int kBatch = 1, class Make>
  JB_DEVICE void write_body(Make make) const {
    // Each warp writes whole cache lines.
    constexpr int kLineBytes = 128, kStride = kThreads * kVectorBytes;
    const int skew = static_cast<int>(reinterpret_cast<uintptr_t>(to_ + head_) % kLineBytes);
    int at = head_ + ((thread_index() * kVectorBytes - skew) & (kStride - 1));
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

  // Writes the byte `make(offset)` to each place in the head and the tail.
  template <class Make>
  JB_DEVICE void write_ends(Make make) const {
    const int i = thread_index();
    if (i >= 2 * kVectorBytes) return;
    const int at = i < head_ ? i : tail_start_ + i - head_;
    if (at < bytes_) to_[at] = make(at);
  }

 private:
  std::byte* to_;
  int bytes_, head_, tail_start_;
};

// Copies a span out of a stage.
JB_DEVICE void store_span(void* to, const std::byte* from, int bytes) {
  const Destination destination(to, bytes);
  const int shift = phase_of(from + destination.head());
  if (shift == 0) {
    destination.write_body([&](int at) { return load<Vector>(from + at); });
  } else {
    destination.write_body([&](int at) { return load_shifted(from + at - shift, shift); });
  }
  destination.write_ends([&](int at) { return from[at]; });
}

template <class T>
JB_DEVICE void fill_span(T* to, int count, T value) {
  const Destination destination(to, count * static_cast<int>(sizeof(T)));
  destination.write_body([vector = splat(value)](int) { return vector; });
  destination.write_ends([&](int at) { return std::byte(value >> at % sizeof(T) * 8); });
}

}  // namespace baracuda::cuda
