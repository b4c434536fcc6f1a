#include "ops/bins/bins.h"

#include "base/require.h"

namespace baracuda {

void BinsPlan::cut(int64_t chunks, int64_t table_bytes, Workspace& workspace) {
  chunks_per_row = Divider(chunks);
  tables = workspace.take<std::byte>(check_block_count(num_chunks()) * table_bytes);
}

Planned<BinsPlan> plan_segment_sum(const Call& call) {
  call.expect_arrays(2, 2);
  const Array &data = call.operands[0], &ids = call.operands[1], &sums = call.results[0];
  require(is_number(data.dtype) && width_of(data.dtype) >= 4,
          "`data` must hold real numbers of four or eight bytes, got ", data);
  const int64_t feature_rank = call.integer("features");
  require(0 <= feature_rank && feature_rank < data.rank() && sums.rank() == data.rank(), "both ",
          data, " and ", sums, " need one rank, above `features`, which is ", feature_rank);
  const Shape batch = data.shape.first(data.rank() - 1 - feature_rank);
  const int64_t length = data.shape[batch.size()], num_segments = sums.shape[batch.size()];
  require(0 < length && length <= kMaxInt32, "the rows of ", data,
          " must have 1 to 2^31 - 1 slices");
  std::vector<int64_t> shape(data.shape.begin(), data.shape.end());
  shape[batch.size()] = num_segments;
  expect_type("the result", sums, data.dtype, shape);
  require(product(sums.shape.last(1 + feature_rank)) <= kMaxInt32,
          "a row of the result may have 2^31 - 1 elements, got ", sums);
  BinsPlan plan = {};
  plan.shared_ids = ids.rank() == 1;
  expect_type("ids", ids, DType::kInt32, plan.shared_ids ? Shape{} : batch, {length});

  Workspace workspace(call.results[1]);
  const int64_t rows = product(batch), features = product(data.shape.last(feature_rank));
  Summary summary = {{rows, length, features}};
  const bool on_cuda = call.platform == Platform::kCuda;
  summary.adds_in_fixed_order(is_float(data.dtype) && !on_cuda ? DType::kFloat64 : data.dtype);
  summary.vector_bytes = width_of(data.dtype);
  summary.workspace_bytes = workspace.size();
  if (sums.size() == 0) return {plan, summary};

  plan.kernel = BinsPlan::Kernel::kChunks;
  plan.dtype = data.dtype;
  plan.data = data.data;
  plan.ids = reinterpret_cast<const int32_t*>(ids.data);
  plan.result = sums.data;
  plan.rows = rows;
  plan.length = static_cast<int>(length);
  plan.features = static_cast<int>(features);
  plan.num_segments = plan.table_segments = static_cast<int>(num_segments);
  on_cuda ? tune_for_cuda(plan, workspace) : tune_for_cpu(plan, workspace);
  if (plan.rounds.loads_whole_parts) summary.vector_bytes *= plan.features / plan.rounds.parts;
  return {plan, summary};
}

}  // namespace baracuda
