// Plans the softmax of each segment, and its derivative.

#pragma once

#include "ops/segments/relay.h"

namespace baracuda {

// The last fragment of a piece, if its segment goes on. Its slots count from the row's start.
struct OpenFragment {
  int begin, end;
  // The further pieces that the segment reaches, or 0 if there is none.
  int pieces;
};

struct SoftmaxSegmentsPlan : RelayPlan {
  enum class Kernel { kNone, kSlices };
  static constexpr std::string_view kKernelNames[] = {"none", "normalise_slices"};

  Kernel kernel;
  // On CUDA, no block waits for the end of a segment that crosses more boundaries than this. Each
  // boundary may have a fragment that is left open for a second pass.
  int max_awaited_pieces;
  OpenFragment* open_fragments;

  template <class Visit>
  void visit_reducer(Visit&& visit) const {
    visit_wider_float(dtype, [&]<class T>(T) {
      operands == 2 ? visit(SoftmaxGradientOf<T>{}) : visit(LogSumExpOf<T>{});
    });
  }
};

// x, counts, [starts] -> result, workspace, with the attributes `features` and `starts`.
Planned<SoftmaxSegmentsPlan> plan_segment_softmax(const Call& call);

// The same with a cotangent before `x`.
Planned<SoftmaxSegmentsPlan> plan_softmax_gradient(const Call& call);

// These cut the partition and take its workspace, for a result that is not empty.
void tune_for_cpu(SoftmaxSegmentsPlan& plan, Workspace& workspace);
void tune_for_cuda(SoftmaxSegmentsPlan& plan, Workspace& workspace, const Device& device);

namespace cpu {
void run(const SoftmaxSegmentsPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const SoftmaxSegmentsPlan& plan, const Stream& stream);
}

}  // namespace baracuda
