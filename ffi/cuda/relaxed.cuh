// Reads and writes words that other blocks access meanwhile, in no order with any other access.
//
// `cuda::atomic_ref` gives the same instructions, but its header would add seconds to many sources.

#pragma once

#include "cuda/block.cuh"

namespace baracuda::cuda {

JB_DEVICE uint32_t load_relaxed(const uint32_t* word) {
  uint32_t value;
  asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

JB_DEVICE uint64_t load_relaxed(const uint64_t* word) {
  uint64_t value;
  asm volatile("ld.relaxed.gpu.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

JB_DEVICE void store_relaxed(uint32_t* word, uint32_t value) {
  asm volatile("st.relaxed.gpu.b32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
}

JB_DEVICE void store_relaxed(uint64_t* word, uint64_t value) {
  asm volatile("st.relaxed.gpu.b64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

}  // namespace baracuda::cuda
