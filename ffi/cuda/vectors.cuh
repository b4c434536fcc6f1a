// Loads, stores and shifts of 16-byte vectors and the elements packed in them.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

template <class T, int kSize>
struct Pack {
  T item[kSize];

  JB_DEVICE T& operator[](int i) { return item[i]; }
  JB_DEVICE const T& operator[](int i) const { return item[i]; }
};

template <class T>
using VectorOf = Pack<T, kVectorBytes / sizeof(T)>;

// These move a value in one access, so its address has to be a multiple of its size.
template <class T>
JB_DEVICE T load(const void* from) {
  const Bits<sizeof(T)> bits = *static_cast<const Bits<sizeof(T)>*>(from);
  return bit_cast<T>(bits);
}

template <class T>
JB_DEVICE void store(void* to, const T& value) {
  *static_cast<Bits<sizeof(T)>*>(to) = bit_cast<Bits<sizeof(T)>>(value);
}

// The type in which CUDA's accesses with a cache hint move a `T`.
template <class T>
using HintedWord = std::conditional_t<sizeof(T) == kVectorBytes, uint4, Bits<sizeof(T)>>;

// For global memory that is read for the last time, and so may be the first to leave the cache.
template <class T>
JB_DEVICE T load_last(const T* from) {
  return bit_cast<T>(__ldcs(reinterpret_cast<const HintedWord<T>*>(from)));
}

// The compiler sometimes splits a plain store of a computed vector, which halves its speed.
template <class T>
JB_DEVICE void store_global(void* to, const T& value) {
  __stwb(static_cast<HintedWord<T>*>(to), bit_cast<HintedWord<T>>(value));
}

// Takes a value of whole words from another lane.
template <class T>
JB_DEVICE T shuffle_xor(const T& value, int lane_mask) {
  auto words = bit_cast<Pack<uint32_t, sizeof(T) / 4>>(value);
  JB_UNROLL
  for (uint32_t& word : words.item) word = __shfl_xor_sync(kAllLanes, word, lane_mask);
  return bit_cast<T>(words);
}

// How far back to start so that a warp, with an element for each thread, writes whole sectors.
template <class T>
JB_DEVICE int warp_skew(const T* first) {
  return reinterpret_cast<uintptr_t>(first) / sizeof(T) % kWarpSize;
}

// The 16 bytes that start `shift` bytes into `low` and go on in `high`.
JB_DEVICE Vector shift_down(const Vector& low, const Vector& high, int shift) {
  uint32_t words[8];
  JB_UNROLL
  for (int i = 0; i < 8; ++i) words[i] = i < 4 ? low.word[i % 4] : high.word[i % 4];
  JB_UNROLL
  for (int i = 0; i < 6; ++i) words[i] = shift & 8 ? words[i + 2] : words[i];
  JB_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = shift & 4 ? words[i + 1] : words[i];
  Vector result;
  JB_UNROLL
  for (int i = 0; i < 4; ++i) result.word[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);
  return result;
}

// The vector that starts `shift` bytes after an aligned address. It reads two.
JB_DEVICE Vector load_shifted(const std::byte* aligned, int shift) {
  return shift_down(load<Vector>(aligned), load<Vector>(aligned + kVectorBytes), shift);
}

// The first `bytes` of `first`, and the rest of `second`.
JB_DEVICE Vector splice(const Vector& first, const Vector& second, int bytes) {
  Vector result;
  JB_UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint32_t mask = __funnelshift_lc(~0u, 0, 8 * most(bytes - 4 * i, 0));
    result.word[i] = (first.word[i] & mask) | (second.word[i] & ~mask);
  }
  return result;
}

template <int kSize, class T>
JB_DEVICE Pack<T, kSize> filled(T element) {
  Pack<T, kSize> elements;
  JB_UNROLL
  for (T& each : elements.item) each = element;
  return elements;
}

template <class T>
JB_DEVICE Vector splat(T element) {
  return bit_cast<Vector>(filled<kVectorBytes / sizeof(T)>(element));
}

// An operand. Kernels read whole vectors around what they need, except at its two ends.
struct Input {
  const std::byte* data;
  int64_t bytes;

  JB_DEVICE bool holds(const std::byte* from, int64_t size) const {
    return from >= data && from + size <= data + bytes;
  }

  // The 16 bytes at any address, with zeros for those outside.
  __device__ __noinline__ static Vector gather_bytes(Input input, const std::byte* from) {
    uint64_t low = 0, high = 0;
    JB_NO_UNROLL
    for (int i = kVectorBytes - 1; i >= 0; --i) {
      const bool inside = from + i >= input.data && from + i < input.data + input.bytes;
      high = high << 8 | low >> 56;
      low = low << 8 | (inside ? static_cast<uint64_t>(from[i]) : 0);
    }
    return bit_cast<Vector>(Pack<uint64_t, 2>{{low, high}});
  }
};

}  // namespace baracuda::cuda
