// What the plans of all families have in common.
//
// A plan holds all that a kernel needs for one call. It has an enum `Kernel` that starts with
// `kNone`, the enumerators' names in `kKernelNames`, and its choice in `kernel`. The back ends'
// `run` dispatch on that field and `explain` reports it, so the two cannot disagree. A kernel's
// name is that of the function which does its work. Others may prepare or complete that.

#pragma once

#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace baracuda {

namespace cpu {
class Threads;
}
namespace cuda {
class Stream;
}

// Where a call gives the same bits. Each planner has to make its own claim.
enum class SameBits : uint8_t { kNotPromised, kRunToRun, kOnEveryPlatform };

// What `explain` reports of a plan, beside its kernel.
struct Summary {
  std::vector<int64_t> shape;
  SameBits same_bits = SameBits::kNotPromised;
  // The width of the arithmetic that finds a block's place in the arrays.
  int index_bits = 64;
  int vector_bytes = kVectorBytes;
  int64_t workspace_bytes = 0;
  // Empty if nothing is added.
  std::string_view accumulator = {};

  // For a kernel that adds in an order which the plan fixes, and which differs between platforms.
  void adds_in_fixed_order(DType dtype) {
    accumulator = name_of(accumulator_of(dtype));
    same_bits = is_integer(dtype) ? SameBits::kOnEveryPlatform : SameBits::kRunToRun;
  }
};

template <class Plan>
struct Planned {
  Plan plan;
  Summary summary;
};

// Ends a back end's dispatch. No `run` is called for `kNone`.
[[noreturn]] inline void no_such_kernel() { fail({"the plan names a kernel of another platform"}); }

}  // namespace baracuda
