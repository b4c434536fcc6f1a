// What all the kernels know of their thread block, and how they are launched.
//
// Every thread repeats a block's set-up, so the kernels that have much of it use small blocks.
// What a whole block does together takes its size, `kThreads`, as a template argument.

#pragma once

#include <cuda_runtime.h>

#include "cuda/kernels.h"

#define JB_DEVICE __device__ __forceinline__

namespace baracuda::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr uint32_t kAllLanes = ~0u;

JB_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }

extern __shared__ Vector dynamic_shared_vectors[];

JB_DEVICE std::byte* dynamic_shared() {
  return reinterpret_cast<std::byte*>(dynamic_shared_vectors);
}

template <int kThreads, class... Parameters>
void launch(void (*kernel)(Parameters...), int64_t blocks, int shared_bytes, cudaStream_t stream,
            const std::type_identity_t<Parameters>&... arguments) {
  if (blocks == 0) return;
  // A block gets 48 KiB without asking, its static arrays included. The raised limit is the same
  // in every call, so that concurrent calls cannot lower it for each other.
  constexpr int kGrantedBytes = 24 * 1024, kRaisedBytes = 80 * 1024;
  if (shared_bytes > kGrantedBytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kRaisedBytes));
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(check_block_count(blocks));
  config.blockDim = dim3(kThreads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace baracuda::cuda
