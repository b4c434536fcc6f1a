#include "ops/segments/scan_segments.h"

#include "base/require.h"

namespace baracuda {
namespace {

Planned<ScanSegmentsPlan> finish_planning(const Call& call, ScanSegmentsPlan plan,
                                          Summary summary) {
  plan.reverse = call.integer("reverse");
  plan.visit_reducer([&]<class R>(R) { plan.state_bytes = sizeof(typename R::State); });
  if (plan.op <= Reduction::kProd) summary.adds_in_fixed_order(call.operands[0].dtype);
  if (call.results[0].size() == 0) return {plan, summary};

  Workspace workspace(call.results[1]);
  plan.kernel = ScanSegmentsPlan::Kernel::kSlices;
  call.platform == Platform::kCuda ? tune_for_cuda(plan, workspace) : tune_for_cpu(plan, workspace);
  plan.count_blocks();
  return {plan, summary};
}

}  // namespace

Planned<ScanSegmentsPlan> plan_segment_scan(const Call& call) {
  ScanSegmentsPlan plan = {};
  const Summary summary = plan.check_arrays(call, 1);
  const int64_t number = call.integer("op");
  require(0 <= number && number <= int64_t(Reduction::kMax), "`op` must be from 0 to ",
          int(Reduction::kMax), ", got ", number);
  plan.op = static_cast<Reduction>(number);
  const DType dtype = plan.op == Reduction::kSum ? plan.dtype : call.operands[0].dtype;
  require(is_number(dtype) && !is_float8(dtype) && !is_tallied(plan.op, dtype),
          "there is no kernel of `op` ", number, " for ", call.operands[0]);
  return finish_planning(call, plan, summary);
}

Planned<ScanSegmentsPlan> plan_recurrence(const Call& call) {
  ScanSegmentsPlan plan = {};
  const Summary summary = plan.check_arrays(call, 2);
  const Array& x = call.operands[0];
  require(is_float(x.dtype) && plan.width >= 4, "there is no kernel for ", x);
  return finish_planning(call, plan, summary);
}

}  // namespace baracuda
