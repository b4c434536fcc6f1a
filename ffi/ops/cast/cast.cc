#include "ops/cast/cast.h"

namespace baracuda {

Planned<CastPlan> plan_cast(const Call& call) {
  call.expect_arrays(1, 1);
  const Array &x = call.operands[0], &result = call.results[0];
  require(is_number(x.dtype) && is_number(result.dtype), "there is no kernel that converts ", x,
          " to ", result);
  expect_type("result", result, result.dtype, x.shape);

  const int from = width_of(x.dtype), to = width_of(result.dtype);
  const int elements = cast_vector_size(from, to);
  const bool vectorised = !call.on_cuda() || (phase_of(x.data) % (elements * from) == 0 &&
                                              phase_of(result.data) % (elements * to) == 0);
  const bool saturate = call.integer("saturate");
  return {{x.dtype, result.dtype, saturate, vectorised, x.data, result.data, x.size()},
          {"convert", {x.size()}, vectorised ? kVectorBytes : most(from, to)}};
}

}  // namespace baracuda
