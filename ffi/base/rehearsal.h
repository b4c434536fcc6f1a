// A rehearsal takes a plan through a back end's own dispatch, and lists what that launches in place
// of running it. It needs neither data nor a device.

#pragma once

#include <cstdint>
#include <typeinfo>
#include <vector>

namespace baracuda {

struct Launch {
  // A type whose name holds the name of the kernel's function.
  const std::type_info* kernel;
  // CUDA blocks, or the items of a loop on the CPU.
  int64_t blocks;
  int shared_bytes;
};

using Rehearsal = std::vector<Launch>;

}  // namespace baracuda
