#include "ops/segments/reduce_segments.h"

#include "base/require.h"

namespace baracuda {
namespace {

DType result_dtype(Reduction op, DType dtype) {
  using enum Reduction;
  if (op == kArgMin || op == kArgMax) return DType::kInt32;
  if (!is_tallied(op, real_part_of(dtype))) return dtype;
  return op != kMean ? DType::kInt32 : width_of(dtype) == 8 ? DType::kFloat64 : DType::kFloat32;
}

bool has_kernel(Reduction op, DType dtype) {
  if (op == Reduction::kSum) return is_number(real_part_of(dtype));
  if (op == Reduction::kMean) dtype = real_part_of(dtype);
  if (!is_number(dtype) || is_float8(dtype)) return false;
  return op != Reduction::kLogSumExp || is_float(dtype);
}

// Completes a plan whose operands are described.
Planned<ReduceSegmentsPlan> finish_planning(const Call& call, ReduceSegmentsPlan plan,
                                            int64_t features) {
  const DType dtype = call.operands[0].dtype, result = call.results[0].dtype;
  Workspace workspace(call.results[1]);
  visit_reduction(plan.op, plan.dtype, [&]<class R>(const R& reducer) {
    plan.state_bytes = sizeof(typename R::State);
    plan.cell_bytes = sizeof(CellOf<R>);
    for (size_t at = 0; at < sizeof(Vector); at += plan.width) {
      const typename R::Term neutral = reducer.neutral();
      memcpy(reinterpret_cast<std::byte*>(&plan.neutral) + at, &neutral, plan.width);
    }
  });

  Summary summary = {{plan.partition.rows, plan.partition.segments, features},
                     SameBits::kOnEveryPlatform};
  summary.workspace_bytes = workspace.size();
  if (plan.op <= Reduction::kProd || plan.op == Reduction::kMean ||
      plan.op == Reduction::kLogSumExp) {
    summary.adds_in_fixed_order(is_tallied(plan.op, plan.dtype) ? result : dtype);
  }
  if (call.results[0].size() == 0) return {plan, summary};

  call.platform == Platform::kCuda ? tune_for_cuda(plan, workspace) : tune_for_cpu(plan, workspace);
  if (plan.kernel == ReduceSegmentsPlan::Kernel::kWideSlices) {
    summary.vector_bytes = wide_vector_size(plan.width) * plan.width;
  }
  plan.count_blocks();
  return {plan, summary};
}

}  // namespace

Planned<ReduceSegmentsPlan> plan_sum_segments(const Call& call) {
  call.expect_arrays(2, 2);
  const Array &x = call.operands[0], &result = call.results[0];
  require(is_summand(x.dtype), "there is no kernel that adds ", x);
  const Expansion expansion = check_expansion(call, result, x, call.operands[1]);
  ReduceSegmentsPlan plan = {};
  plan.describe_arrays(expansion, x, result);
  plan.op = Reduction::kSum;
  plan.axis_length = plan.partition.size;
  return finish_planning(call, plan, expansion.features);
}

Planned<ReduceSegmentsPlan> plan_segment_reduce(const Call& call) {
  const bool has_starts = call.integer("starts"), has_order = call.integer("order"),
             has_lengths = call.integer("lengths");
  call.expect_arrays(3 + has_starts + has_order + has_lengths, 2);
  const Array &x = call.operands[0], &result = call.results[0];
  const int64_t number = call.integer("op");
  require(0 <= number && number <= int64_t(Reduction::kLogSumExp), "`op` must be from 0 to ",
          int(Reduction::kLogSumExp), ", got ", number);
  const auto op = static_cast<Reduction>(number);
  require(has_kernel(op, x.dtype), "there is no kernel of `op` ", number, " for ", x);
  expect_type("the result", result, result_dtype(op, x.dtype), result.shape);

  const Array* next = &call.operands[2];
  Expansion expansion = check_expansion(call, {x.dtype, result.shape}, x, call.operands[1],
                                        has_starts ? next++ : nullptr);
  ReduceSegmentsPlan plan = {};
  plan.op = op;
  plan.axis_length = expansion.partition.size;
  if (has_order) {
    const Array& order = *next++;
    const int64_t size = order.rank() > 0 ? order.shape.back() : 0;
    require(size <= kMaxInt32, "`order` must be shorter than 2^31, got ", order);
    expect_type("order", order, DType::kInt32, order.shape);
    plan.order = Integers::check("order", order, expansion.batch, size);
    expansion.partition.size = static_cast<int>(size);
  }
  if (has_lengths) {
    expect_type("lengths", *next, DType::kInt32, expansion.batch, {expansion.partition.segments});
    plan.lengths = reinterpret_cast<const int32_t*>(next++->data);
  }
  plan.fill = Fill::check(*next, result.dtype, expansion.batch);
  plan.describe_arrays(expansion, x, result);
  return finish_planning(call, plan, expansion.features);
}

}  // namespace baracuda
