// Launches the scan of `Tallies`.

#pragma once

#include "base/tallies.h"
#include "cuda/stream.h"

namespace baracuda::cuda {

// `is_wanted` is null, or a word that an earlier kernel has left as zero if the scan is needless.
void launch_scan(const Tallies& tallies, const Stream& stream, const uint32_t* is_wanted = nullptr);

}  // namespace baracuda::cuda
