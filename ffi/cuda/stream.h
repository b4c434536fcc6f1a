// Enqueues kernels. None synchronises, allocates or keeps state, so XLA may record them in a graph.

#pragma once

#include <cuda_runtime.h>

#include "base/call.h"
#include "base/rehearsal.h"

namespace baracuda::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fail({"CUDA failed: ", cudaGetErrorString(status),
        status == cudaErrorNoKernelImageForDevice
            ? ". Reinstall on this machine, or name its GPU in CUDAARCHS."
            : ""});
}

class Stream {
 public:
  explicit Stream(cudaStream_t stream) : stream_(stream) {}
  explicit Stream(Rehearsal& rehearsal) : rehearsal_(&rehearsal) {}

  // CUDA runs all the blocks of its launches at once, so they may wait for each other. They have
  // to fit on the device, and that has to allow it.
  Stream at_once() const {
    Stream stream = *this;
    stream.is_at_once_ = true;
    return stream;
  }

  void clear(void* memory, size_t bytes) const {
    if (!rehearsal_) check(cudaMemsetAsync(memory, 0, bytes, stream_));
  }

  // `shared_bytes` is the dynamic shared memory of each block. A kernel's limit for it is the same
  // in every call, so that concurrent calls cannot lower it for each other. With the static arrays,
  // it has to stay within the 99 KiB that the smallest cards allow.
  template <auto kKernel, int kThreads, int kLimit = 80 * 1024, class... Arguments>
  void launch(int64_t blocks, int shared_bytes, const Arguments&... arguments) const {
    launch_sized<kKernel, kLimit>(blocks, kThreads, shared_bytes, arguments...);
  }

  // For a kernel that takes blocks of any size.
  template <auto kKernel, int kLimit, class... Arguments>
  void launch_sized(int64_t blocks, int threads, int shared_bytes,
                    const Arguments&... arguments) const {
    if (blocks == 0) return;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(check_block_count(blocks));
    config.blockDim = dim3(threads);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = stream_;
    cudaLaunchAttribute cooperative = {cudaLaunchAttributeCooperative};
    cooperative.val.cooperative = true;
    config.attrs = &cooperative;
    config.numAttrs = is_at_once_;
    if (shared_bytes > kLimit) fail({"a plan overfills shared memory"});
    if (rehearsal_) return rehearsal_->push_back({&typeid(Named<kKernel>), blocks, shared_bytes});
    if (shared_bytes > kGrantedBytes) {
      check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kLimit));
    }
    check(cudaLaunchKernelEx(&config, kKernel, arguments...));
  }

 private:
  // A block gets 48 KiB without asking, its static arrays included.
  static constexpr int kGrantedBytes = 24 * 1024;

  template <auto kKernel>
  struct Named {};

  cudaStream_t stream_ = nullptr;
  Rehearsal* rehearsal_ = nullptr;
  bool is_at_once_ = false;
};

}  // namespace baracuda::cuda
