// A block's transfers of contiguous bytes between global and shared memory.
//
// Global memory is always accessed in aligned vectors, wherever a span starts. That is why an odd
// shape costs no more than a round one.

#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/vectors.cuh"

namespace baracuda::cuda {

JB_INLINE constexpr int whole_vectors(int bytes) {
  return (bytes + kVectorBytes - 1) & -kVectorBytes;
}

// The shared memory for a span at any phase, with room for a shifted read of its end.
JB_INLINE constexpr int stage_bytes(int bytes) { return whole_vectors(bytes) + 2 * kVectorBytes; }

// A warp can start a span by itself, with its own size as `kThreads`.
template <int kThreads>
JB_DEVICE int first_offset() {
  return (kThreads == kWarpSize ? threadIdx.x % kWarpSize : threadIdx.x) * kVectorBytes;
}

JB_DEVICE void start_vector(const Input& input, const std::byte* from, std::byte* to) {
  if (phase_of(from) == 0 && input.holds(from, kVectorBytes)) {
    __pipeline_memcpy_async(to, from, kVectorBytes);
  } else {
    store(to, Input::gather_bytes(input, from));
  }
}

// Starts copying this thread's share of `bytes`, in whole vectors, which have to be aligned and
// inside their buffer. `to` is where its first goes.
template <int kThreads>
JB_DEVICE void start_inner_vectors(const std::byte* from, int bytes, std::byte* to) {
  constexpr int kStride = kThreads * kVectorBytes, kBatch = 4;
  from += first_offset<kThreads>();
  JB_NO_UNROLL
  for (int left = bytes - first_offset<kThreads>(); left > 0; left -= kBatch * kStride) {
    JB_UNROLL
    for (int at = 0; at < kBatch * kStride; at += kStride) {
      if (at < left) __pipeline_memcpy_async(to + at, from + at, kVectorBytes);
    }
    from += kBatch * kStride;
    to += kBatch * kStride;
  }
}

// The same for any vectors.
template <int kThreads>
JB_DEVICE void start_vectors(const Input& input, const std::byte* from, int bytes, std::byte* to) {
  if (phase_of(from) == 0 && input.holds(from, bytes))
    return start_inner_vectors<kThreads>(from, bytes, to);
  constexpr int kStride = kThreads * kVectorBytes;
  JB_NO_UNROLL
  for (int at = first_offset<kThreads>(); at < bytes; at += kStride, to += kStride) {
    start_vector(input, from + at, to);
  }
}

// Starts copying a span into `stage`, and returns where it will begin.
template <int kThreads, class T>
JB_DEVICE T* start_span(const Input& input, const T* from, int count, std::byte* stage) {
  const int phase = phase_of(from);
  start_vectors<kThreads>(input, reinterpret_cast<const std::byte*>(from) - phase,
                          whole_vectors(phase + count * sizeof(T)),
                          stage + first_offset<kThreads>());
  return reinterpret_cast<T*>(stage + phase);
}

// Like `start_span`. If many blocks read the same span, it goes through the L1 cache, which whole
// vectors pass by: they would all queue for a few slices of the L2 cache.
template <int kThreads, class T>
JB_DEVICE T* start_span(const Input& input, const T* from, int count, std::byte* stage,
                        bool is_popular) {
  const int phase = phase_of(from), bytes = whole_vectors(phase + count * sizeof(T));
  const std::byte* aligned = reinterpret_cast<const std::byte*>(from) - phase;
  if (!is_popular || !input.holds(aligned, bytes))
    return start_span<kThreads>(input, from, count, stage);
  constexpr int kHalf = kVectorBytes / 2;
  JB_NO_UNROLL
  for (int at = thread_index() * kHalf; at < bytes; at += kThreads * kHalf) {
    __pipeline_memcpy_async(stage + at, aligned + at, kHalf);
  }
  return reinterpret_cast<T*>(stage + phase);
}

// Starts copying `rows` spans of `bytes` each, and returns where the first will begin. They are
// `from_pitch` apart, and will be `to_pitch` apart. The two must have the same phase,
// and leave a vector between the rows.
template <int kThreads>
JB_DEVICE std::byte* start_rows(const Input& input, const std::byte* from, int rows, int bytes,
                                int64_t from_pitch, std::byte* stage, int to_pitch) {
  const int vectors = whole_vectors(bytes + kVectorBytes - 1) / kVectorBytes,
            step = kThreads / vectors;
  const int phase = phase_of(from), first_row = thread_index() / vectors;
  const int offset = (thread_index() - first_row * vectors) * kVectorBytes;
  const bool is_inner =
      input.holds(from - kVectorBytes, (rows - 1) * from_pitch + bytes + 2 * kVectorBytes);
  const auto for_each_row = [&](auto start) {
    const std::byte* row = from + first_row * from_pitch + offset;
    const int64_t from_step = step * from_pitch;
    const int to_step = step * to_pitch, end = first_row < step ? rows * to_pitch : 0;
#pragma unroll 2
    for (int at = phase + first_row * to_pitch; at - phase < end; at += to_step, row += from_step) {
      const int skew = at & (kVectorBytes - 1);
      if (offset - bytes < skew) start(row - skew, stage + (at - skew + offset));
    }
  };
  if (is_inner) {
    for_each_row([](const std::byte* from, std::byte* to) {
      __pipeline_memcpy_async(to, from, kVectorBytes);
    });
  } else {
    for_each_row([&](const std::byte* from, std::byte* to) { start_vector(input, from, to); });
  }
  return stage + phase;
}

// Asks for a span to be brought to the L2 cache. Only sm_90 and later can do that cheaply.
JB_DEVICE void prefetch_span([[maybe_unused]] const void* from, [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
  const int head = -phase_of(from) & (kVectorBytes - 1), body = (bytes - head) & -kVectorBytes;
  if (body <= 0) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                   __cvta_generic_to_global(static_cast<const std::byte*>(from) + head)),
               "r"(body));
#endif
}

// Commits the copies that the block has started, and waits for all but the last `kLeft` commits.
template <int kLeft = 0>
JB_DEVICE void finish_spans() {
  __pipeline_commit();
  __pipeline_wait_prior(kLeft);
  __syncthreads();
}

// A destination as a head of single bytes, a body of aligned vectors, and a tail.
template <int kThreads>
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
template <int kThreads>
JB_DEVICE void store_span(void* to, const std::byte* from, int bytes) {
  const Destination<kThreads> destination(to, bytes);
  const int shift = phase_of(from + destination.head());
  if (shift == 0) {
    destination.write_body([&](int at) { return load<Vector>(from + at); });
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
