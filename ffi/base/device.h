// What the planners know of the GPU that runs a call.
//
// These figures change how work is cut into blocks. They never change a plan's kernel or workspace,
// so `explain` and an exported program need no device.

#pragma once

#include "base/portable.h"

namespace baracuda {

// The defaults, an H100's, stand in where a call is only planned.
struct Device {
  int multiprocessors = 132;
  // The shared memory of each multiprocessor.
  int shared_bytes = 228 * 1024;
  // Whether a launch may ask for all its blocks to run at once.
  bool cooperates = true;

  // The blocks that run at once if each takes `block_bytes` of shared memory, and the registers of
  // a multiprocessor serve `max_each`.
  int64_t resident_blocks(int64_t block_bytes, int64_t max_each) const {
    constexpr int kReservedBytes = 1024;  // By the driver, for each block.
    return multiprocessors *
           std::clamp<int64_t>(shared_bytes / (block_bytes + kReservedBytes), 1, max_each);
  }
};

}  // namespace baracuda
