// Launches the kernels of a `Split`.

#pragma once

#include "base/split.h"
#include "cuda/stream.h"

namespace baracuda::cuda {

// A split of whole rows that leaves no low bits also writes `inverse`, unless that is null.
void launch_split(const Split& split, int32_t* inverse, const Stream& stream);

}  // namespace baracuda::cuda
