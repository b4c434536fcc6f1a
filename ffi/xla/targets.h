// The FFI targets. Exported programs store their names, operands, results and attributes, so a
// released target never changes: a new signature gets a new version beside it.

#pragma once

#include <tuple>

#include "ops/bins/bins.h"
#include "ops/cast/cast.h"
#include "ops/encode/encode.h"
#include "ops/segments/index_segments.h"
#include "ops/segments/reduce_segments.h"
#include "ops/segments/repeat_interleave.h"
#include "ops/segments/scan_segments.h"
#include "ops/segments/softmax_segments.h"
#include "ops/select/select.h"
#include "ops/sort/group.h"
#include "ops/sort/sort.h"
#include "ops/tiles/rearrange.h"
#include "ops/tiles/sum_copies.h"

namespace baracuda {

template <class Plan>
struct Target {
  const char* name;
  // What `explain` calls it.
  const char* op;
  Planned<Plan> (*plan)(const Call&);
};

inline constexpr std::tuple kTargets = {
    Target<RearrangePlan>{"jax_baracuda_flip_v1", "flip", plan_flip},
    Target<RearrangePlan>{"jax_baracuda_repeat_v1", "repeat", plan_repeat},
    Target<SumCopiesPlan>{"jax_baracuda_repeat_grad_v1", "repeat_grad", plan_sum_copies},
    Target<CastPlan>{"jax_baracuda_cast_v1", "cast", plan_cast},
    Target<EncodePlan>{"jax_baracuda_unique_consecutive_v1", "unique_consecutive", plan_encode},
    Target<SortPlan>{"jax_baracuda_unique_v1", "unique", plan_unique},
    Target<RepeatInterleavePlan>{"jax_baracuda_repeat_interleave_v1", "repeat_interleave",
                                 plan_repeat_interleave},
    Target<ReduceSegmentsPlan>{"jax_baracuda_repeat_interleave_grad_v1", "repeat_interleave_grad",
                               plan_sum_segments},
    Target<ReduceSegmentsPlan>{"jax_baracuda_segment_reduce_v1", "segment_reduce",
                               plan_segment_reduce},
    Target<SoftmaxSegmentsPlan>{"jax_baracuda_segment_softmax_v1", "segment_softmax",
                                plan_segment_softmax},
    Target<SoftmaxSegmentsPlan>{"jax_baracuda_segment_softmax_grad_v1", "segment_softmax_grad",
                                plan_softmax_gradient},
    Target<ScanSegmentsPlan>{"jax_baracuda_segment_scan_v1", "segment_scan", plan_segment_scan},
    Target<ScanSegmentsPlan>{"jax_baracuda_segment_scan_grad_v1", "segment_scan_grad",
                             plan_recurrence},
    Target<IndexSegmentsPlan>{"jax_baracuda_segment_index_v1", "segment_index", plan_segment_index},
    Target<SelectPlan>{"jax_baracuda_compress_v1", "compress", plan_compress},
    Target<RestorePlan>{"jax_baracuda_compress_grad_v1", "compress_grad", plan_restore},
    Target<SelectPlan>{"jax_baracuda_true_indices_v1", "true_indices", plan_true_indices},
    Target<GroupPlan>{"jax_baracuda_group_by_v1", "group_by", plan_group_by},
    Target<BinsPlan>{"jax_baracuda_segment_sum_v1", "segment_sum", plan_segment_sum},
    Target<SortPlan>{"jax_baracuda_unique_parts_v1", "unique", plan_unique_parts},
    Target<EncodePlan>{"jax_baracuda_unique_consecutive_parts_v1", "unique_consecutive",
                       plan_encode_parts},
};

// The one way from a plan to its kernel: for the handlers, the tests' direct calls and rehearsals.
// Argument-dependent lookup finds the `run` of the back end that `where` belongs to.
template <class Plan, class Where>
void dispatch(const Plan& plan, const Where& where) {
  if (plan.kernel != Plan::Kernel::kNone) run(plan, where);
}

}  // namespace baracuda
