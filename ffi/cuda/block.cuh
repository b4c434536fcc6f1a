// What all the kernels know of their thread block.
//
// Every thread repeats a block's set-up, so the kernels that have much of it use small blocks.
// What a whole block does together takes its size, `kThreads`, as a template argument.

#pragma once

#include <cuda_runtime.h>

#include "base/dtype.h"
#include "cuda/sizes.h"

#define JB_DEVICE __device__ __forceinline__

namespace baracuda::cuda {

inline constexpr uint32_t kAllLanes = ~0u;

JB_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
JB_DEVICE int lane() { return threadIdx.x % kWarpSize; }
JB_DEVICE uint32_t lanes_below() { return (1u << lane()) - 1; }

// Hides how a word came about, so that the compiler does not work it out again for each use.
JB_DEVICE uint32_t opaque(uint32_t word) {
  asm("" : "+r"(word));
  return word;
}

// Is as `opaque`, but makes the word new at each call. The compiler then cannot keep what followed
// from it earlier in further registers, which would spill.
JB_DEVICE uint32_t afresh(uint32_t word) {
  asm volatile("" : "+r"(word));
  return word;
}

// Keeps an address in global memory in registers, where the compiler would work it out for each
// use.
template <class T>
JB_DEVICE T* pinned(T* address) {
  size_t number = __cvta_generic_to_global(address);
  asm volatile("" : "+l"(number));
  return static_cast<T*>(__cvta_global_to_generic(number));
}

// A number that all lanes have. The compiler then knows that, and cannot work it out anew for each
// use, as it would to save a register. The whole warp has to call it.
//
// Unless the bounds of a loop around votes or shuffles are known to be uniform, each of those, in
// the loop and after it, gets a check for diverged lanes and a second form.
JB_DEVICE uint32_t uniform(uint32_t number) { return __shfl_sync(kAllLanes, number, 0); }

// The same for an address in shared memory.
template <class T>
JB_DEVICE T* uniform(T* address) {
  return static_cast<T*>(__cvta_shared_to_generic(uniform(__cvta_generic_to_shared(address))));
}

// Whether a kernel has nothing to do, given null or a word that an earlier one may have set.
JB_DEVICE bool is_needless(const uint32_t* verdict) { return verdict && __ldg(verdict); }

// `std::exchange`, without its header.
JB_DEVICE uint32_t replace(uint32_t& word, uint32_t value) {
  const uint32_t old = word;
  word = value;
  return old;
}

// It starts on a line, whatever static arrays lie before it: see `start_lines`.
alignas(kLineBytes) extern __shared__ Vector dynamic_shared_vectors[];

JB_DEVICE std::byte* dynamic_shared() {
  return reinterpret_cast<std::byte*>(dynamic_shared_vectors);
}

}  // namespace baracuda::cuda
