#include "ops/segments/softmax_segments.h"

#include "base/require.h"

namespace baracuda {
namespace {

Planned<SoftmaxSegmentsPlan> plan_softmax(const Call& call, int operands) {
  SoftmaxSegmentsPlan plan = {};
  Summary summary = plan.check_arrays(call, operands);
  const Array& x = call.operands[0];
  require(is_float(x.dtype) && !is_float8(x.dtype), "there is no kernel for ", x);
  plan.visit_reducer([&]<class R>(R) { plan.state_bytes = sizeof(typename R::State); });
  summary.adds_in_fixed_order(x.dtype);
  if (x.size() == 0) return {plan, summary};

  Workspace workspace(call.results[1]);
  plan.kernel = SoftmaxSegmentsPlan::Kernel::kSlices;
  call.platform == Platform::kCuda ? tune_for_cuda(plan, workspace, call.device)
                                   : tune_for_cpu(plan, workspace);
  plan.count_blocks();
  return {plan, summary};
}

}  // namespace

Planned<SoftmaxSegmentsPlan> plan_segment_softmax(const Call& call) {
  return plan_softmax(call, 1);
}

Planned<SoftmaxSegmentsPlan> plan_softmax_gradient(const Call& call) {
  return plan_softmax(call, 2);
}

}  // namespace baracuda
