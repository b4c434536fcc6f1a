// The CUDA kernels. They only enqueue work: none synchronises, allocates or keeps state.

#pragma once

#include <cuda_runtime_api.h>

#include "xla/targets.h"

namespace baracuda::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(status) +
                           (status == cudaErrorNoKernelImageForDevice
                                ? ". Reinstall on this machine, or name its GPU in CUDAARCHS."
                                : ""));
}

void run(const RearrangePlan& plan, cudaStream_t stream);
void run(const SumCopiesPlan& plan, cudaStream_t stream);
void run(const CastPlan& plan, cudaStream_t stream);
void run(const EncodePlan& plan, cudaStream_t stream);
void run(const DecodePlan& plan, cudaStream_t stream);
void run(const SumSegmentsPlan& plan, cudaStream_t stream);

}  // namespace baracuda::cuda
