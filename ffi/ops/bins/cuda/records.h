// Launches the kernels that make a plan's records and buckets.

#pragma once

#include "cuda/stream.h"
#include "ops/bins/bins.h"

namespace baracuda::cuda {

void launch_records(const BinsPlan& plan, const Stream& stream);

}  // namespace baracuda::cuda
