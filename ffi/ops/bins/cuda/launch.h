// Launches the kernels that come before and after the sums into tables.

#pragma once

#include "cuda/stream.h"
#include "ops/bins/bins.h"

namespace baracuda::cuda {

// Makes the plan's records and buckets.
void launch_records(const BinsPlan& plan, const Stream& stream);

void launch_sum_of_tables(const BinsPlan& plan, const Stream& stream);

}  // namespace baracuda::cuda
