#include "ops/encode/encode.h"

namespace baracuda {
namespace {

Planned<EncodePlan> plan_encoding(const Call& call, bool has_parts) {
  const Encoding encoding = check_encoding(call, has_parts);
  Workspace workspace(call.results.back());
  Planned<EncodePlan> planned = {{{encoding}},
                                 {{encoding.rows, encoding.length}, SameBits::kOnEveryPlatform}};
  if (has_parts) planned.summary.shape.push_back(encoding.parts);
  planned.summary.workspace_bytes = workspace.size();
  if (encoding.rows == 0) return planned;
  call.platform == Platform::kCuda ? tune_for_cuda(planned, workspace)
                                   : tune_for_cpu(planned, workspace);
  return planned;
}

}  // namespace

Planned<EncodePlan> plan_encode(const Call& call) { return plan_encoding(call, false); }

Planned<EncodePlan> plan_encode_parts(const Call& call) { return plan_encoding(call, true); }

}  // namespace baracuda
