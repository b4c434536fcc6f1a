// Plans the running reduction of each segment.

#pragma once

#include "ops/segments/relay.h"

namespace baracuda {

struct ScanSegmentsPlan : RelayPlan {
  enum class Kernel { kNone, kSlices };
  static constexpr std::string_view kKernelNames[] = {"none", "scan_slices"};

  Kernel kernel;
  // With two operands, the scan is a recurrence and this is unused.
  Reduction op;
  bool reverse;

  template <class Visit>
  void visit_reducer(Visit&& visit) const {
    if (operands == 2)
      return width == 4 ? visit(RecurrenceOf<float>{}) : visit(RecurrenceOf<double>{});
    if (op > Reduction::kProd) return visit_ordered<ExtremeOf>(dtype, op == Reduction::kMin, visit);
    visit_wrapping(dtype, [&]<class T>(T) {
      op == Reduction::kSum ? visit(SumOf<T>{}) : visit(ProductOf<T>{});
    });
  }
};

// x, counts, [starts] -> result, workspace, with the attributes `features`, `starts`, `op` and
// `reverse`.
Planned<ScanSegmentsPlan> plan_segment_scan(const Call& call);

// addends, factors, counts, [starts] -> result, workspace, with the same attributes but `op`.
Planned<ScanSegmentsPlan> plan_recurrence(const Call& call);

// These cut the partition and take its workspace, for a result that is not empty.
void tune_for_cpu(ScanSegmentsPlan& plan, Workspace& workspace);
void tune_for_cuda(ScanSegmentsPlan& plan, Workspace& workspace);

namespace cpu {
void run(const ScanSegmentsPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const ScanSegmentsPlan& plan, const Stream& stream);
}

}  // namespace baracuda
