// Which reducer serves an operation and a dtype.

#pragma once

#include "ops/segments/exponentials.h"
#include "ops/segments/extremes.h"
#include "ops/segments/reducers.h"

namespace baracuda {

// Each visit_* function calls `visit` with the reducer of an operation, for a real dtype that its
// planner has accepted.

constexpr bool is_float8(DType dtype) { return is_float(dtype) && width_of(dtype) == 1; }

// The kernels only add float8, which the gradient of `repeat_interleave` needs.
template <class Visit>
void visit_wider_float(DType dtype, Visit&& visit) {
  visit_float(dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) > 1) return visit(T{});
    fail({"float8 passed the checks"});
  });
}

// Integers are visited as the unsigned ones of their width, which wrap.
template <class Visit>
void visit_wrapping(DType dtype, Visit&& visit) {
  is_float(dtype) ? visit_wider_float(dtype, visit) : visit_width<8>(width_of(dtype), visit);
}

template <template <class> class R, class Visit>
void visit_ordered(DType dtype, bool for_minimum, Visit&& visit) {
  visit_width<8>(width_of(dtype), [&]<class T>(T) {
    visit(R<T>{Ordering<T>(dtype, for_minimum, /*equal_zeros=*/GivesPlace<R<T>>)});
  });
}

constexpr bool is_tallied(Reduction op, DType dtype) {
  return op == Reduction::kMean ? !is_float(dtype)
                                : dtype == DType::kBool && op <= Reduction::kProd;
}

template <class Visit>
void visit_reduction(Reduction op, DType dtype, Visit&& visit) {
  using enum Reduction;
  if (is_tallied(op, dtype)) {
    return visit_width<8>(width_of(dtype), [&]<class T>(T) { visit(TallyOf<T>(op, dtype)); });
  }
  switch (op) {
    case kSum:
    case kMean:
      if (!is_float(dtype)) {
        return visit_width<8>(width_of(dtype), [&]<class T>(T) { visit(SumOf<T>{}); });
      }
      return visit_float(dtype, [&]<class T>(T) {
        if constexpr (sizeof(T) < 4) {
          if (op == kSum) return visit(SumOf<T>{});
        }
        if constexpr (sizeof(T) > 1) visit(MeanOf<T>{{}, op == kMean});
      });
    case kProd:
      return visit_wrapping(dtype, [&]<class T>(T) { visit(ProductOf<T>{}); });
    case kMin:
    case kMax:
      return visit_ordered<ExtremeOf>(dtype, op == kMin, visit);
    case kArgMin:
    case kArgMax:
      return visit_ordered<PlaceOfExtremeOf>(dtype, op == kArgMin, visit);
    case kLogSumExp:
      return visit_wider_float(dtype, [&]<class T>(T) { visit(LogSumExpOf<T>{}); });
  }
}

}  // namespace baracuda
