// Plans cast.

#pragma once

#include "base/call.h"
#include "base/convert.h"

namespace baracuda {

struct CastPlan {
  enum class Kernel { kNone, kConvert };
  static constexpr std::string_view kKernelNames[] = {"none", "convert"};

  Kernel kernel;
  DType from, to;
  bool saturate;
  // Whether both arrays are aligned for the vectors of `cast_vector_size`.
  bool vectorised;
  const std::byte* source;
  std::byte* result;
  int64_t size;
};

// The elements in one access: a whole vector of the wider type.
constexpr int cast_vector_size(int from_bytes, int to_bytes) {
  return kVectorBytes / most(from_bytes, to_bytes);
}

// x -> result, with the attribute `saturate`.
Planned<CastPlan> plan_cast(const Call& call);

namespace cpu {
void run(const CastPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const CastPlan& plan, const Stream& stream);
}

// Calls `visit(converter, source, result)` with the types of the plan's dtypes.
template <class Visit>
void visit_cast(const CastPlan& plan, Visit&& visit) {
  visit_number(plan.from, [&](auto from) {
    const auto with_result = [&](auto to) {
      using From = decltype(from);
      using To = decltype(to);
      visit(Converter<From, To>(plan.saturate), reinterpret_cast<const From*>(plan.source),
            reinterpret_cast<To*>(plan.result));
    };
    plan.to == DType::kBool ? with_result(Bool{}) : visit_number(plan.to, with_result);
  });
}

}  // namespace baracuda
