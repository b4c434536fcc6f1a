#include <cmath>

#include "ops/bins/bins.h"

namespace baracuda {
namespace {

constexpr int64_t kMaxChunks = 64, kMinChunkTerms = 32 * 1024;

}  // namespace

void tune_for_cpu(BinsPlan& plan, Workspace& workspace) {
  // A float's bin is twice as wide as the float.
  const int64_t table_bytes =
      int64_t{plan.bins()} * width_of(plan.dtype) * (1 + is_float(plan.dtype));
  const int64_t terms = int64_t{plan.length} * plan.features;
  // Each chunk more shortens a thread's part of the terms, and adds a table to clear and to sum.
  const auto worthwhile = static_cast<int64_t>(std::sqrt(terms / plan.bins()) / 2);
  const int64_t room = workspace.size() / plan.rows / table_bytes;
  const int64_t chunks = std::min({kMaxChunks, terms / kMinChunkTerms, worthwhile, room});
  plan.chunk_length = ceil_div<int64_t>(plan.length, most<int64_t>(chunks, 1));
  plan.cut(ceil_div<int64_t>(plan.length, plan.chunk_length), table_bytes, workspace);
}

}  // namespace baracuda
