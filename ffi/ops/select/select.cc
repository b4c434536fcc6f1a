#include "ops/select/select.h"

#include "base/require.h"

namespace baracuda {
namespace {

// Checks that `full` is [*B, N, *F], `compact` [*B, size, *F] and `where` [*B, N] or [N]. Returns
// B.
Shape describe(Selection& selection, const Array& full, const Array& compact, const Array& where,
               int64_t feature_rank) {
  require(0 <= feature_rank && feature_rank < full.rank() && compact.rank() == full.rank(), "both ",
          full, " and ", compact, " need one rank, above `features`, which is ", feature_rank);
  const Shape batch = full.shape.first(full.rank() - 1 - feature_rank);
  const int64_t length = full.shape[batch.size()], size = compact.shape[batch.size()];
  require(length <= kMaxInt32 && size <= kMaxInt32, "the rows of ", full, " and ", compact,
          " must be shorter than 2^31");
  std::vector<int64_t> shape(full.shape.begin(), full.shape.end());
  shape[batch.size()] = size;
  expect_type("the compact array", compact, full.dtype, shape);
  selection.shared = where.rank() == 1 && !batch.empty();
  expect_type("the mask", where, DType::kBool, selection.shared ? Shape{} : batch, {length});

  selection.where = reinterpret_cast<const uint8_t*>(where.data);
  selection.rows = product(batch);
  selection.length = static_cast<int>(length);
  selection.size = static_cast<int>(size);
  selection.width = width_of(full.dtype);
  selection.slice_bytes = product(full.shape.last(feature_rank)) * selection.width;
  selection.by_length = Divider(length);
  selection.by_size = Divider(size);
  return batch;
}

int32_t* check_count(const Array& count, Shape batch) {
  expect_type("count", count, DType::kInt32, batch);
  return reinterpret_cast<int32_t*>(count.data);
}

template <class Plan>
Planned<Plan> finish_planning(const Call& call, Plan plan, bool writes) {
  plan.result = call.results[0].data;
  Workspace workspace(call.results.back());
  Summary summary = {{plan.rows, plan.length, plan.slice_bytes / plan.width},
                     SameBits::kOnEveryPlatform};
  summary.workspace_bytes = workspace.size();
  if (!writes) return {plan, summary};
  if (call.platform == Platform::kCuda) {
    tune_for_cuda(plan, workspace);
    summary.vector_bytes = plan.unit;
  } else {
    tune_for_cpu(plan, workspace);
  }
  return {plan, summary};
}

}  // namespace

Planned<SelectPlan> plan_compress(const Call& call) {
  call.expect_arrays(3, 3);
  const Array& x = call.operands[0];
  SelectPlan plan = {};
  const Shape batch =
      describe(plan, x, call.results[0], call.operands[1], call.integer("features"));
  plan.source = x.data;
  plan.fill = Fill::check(call.operands[2], x.dtype, batch);
  plan.count = check_count(call.results[1], batch);
  return finish_planning(call, plan, plan.rows > 0);
}

Planned<SelectPlan> plan_true_indices(const Call& call) {
  call.expect_arrays(1, 3);
  const Array& mask = call.operands[0];
  SelectPlan plan = {};
  const Shape batch = describe(plan, {DType::kInt32, mask.shape}, call.results[0], mask, 0);
  plan.gives_places = true;
  plan.count = check_count(call.results[1], batch);
  return finish_planning(call, plan, plan.rows > 0);
}

Planned<RestorePlan> plan_restore(const Call& call) {
  call.expect_arrays(2, 2);
  RestorePlan plan = {};
  describe(plan, call.results[0], call.operands[0], call.operands[1], call.integer("features"));
  plan.source = call.operands[0].data;
  return finish_planning(call, plan, call.results[0].size() > 0);
}

}  // namespace baracuda
