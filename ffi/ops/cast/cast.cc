#include "ops/cast/cast.h"

#include "base/require.h"

namespace baracuda {

Planned<CastPlan> plan_cast(const Call& call) {
  call.expect_arrays(1, 1);
  const Array &x = call.operands[0], &result = call.results[0];
  require(is_number(x.dtype) && is_number(result.dtype), "there is no kernel that converts ", x,
          " to ", result);
  expect_type("result", result, result.dtype, x.shape);

  const int from = width_of(x.dtype), to = width_of(result.dtype);
  const int elements = cast_vector_size(from, to);
  // The CPU's loads need no alignment.
  const bool vectorised =
      call.platform == Platform::kCpu ||
      (phase_of(x.data) % (elements * from) == 0 && phase_of(result.data) % (elements * to) == 0);
  const bool saturate = call.integer("saturate");
  const auto kernel = x.size() > 0 ? CastPlan::Kernel::kConvert : CastPlan::Kernel::kNone;
  Summary summary = {{x.size()}, SameBits::kOnEveryPlatform};
  if (!vectorised) summary.vector_bytes = most(from, to);
  return {{kernel, x.dtype, result.dtype, saturate, vectorised, x.data, result.data, x.size()},
          summary};
}

}  // namespace baracuda
