// Plans a call that Python describes by the types of its arrays. This is what `explain` asks.

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/require.h"
#include "xla/targets.h"

namespace baracuda {

namespace nb = nanobind;

using ArrayTypes = std::vector<std::pair<std::string, std::vector<int64_t>>>;
using Attributes = std::map<std::string, std::vector<int64_t>>;

inline std::vector<Array> arrays_without_data(const ArrayTypes& types) {
  std::vector<Array> arrays;
  for (const auto& [name, shape] : types) {
    const auto* known = std::ranges::find(kDTypes, name, &DTypeInfo::name);
    const bool is_known = known != std::end(kDTypes);
    require(is_known || name.starts_with("float8_"), "the kernels do not take ", name);
    arrays.push_back({is_known ? DType(known - kDTypes) : DType::kOtherFloat8, shape, nullptr});
  }
  return arrays;
}

inline Call call_without_data(Platform platform, const ArrayTypes& operands,
                              const ArrayTypes& results, const Attributes& attributes,
                              bool in_place) {
  return {platform,
          in_place,
          false,
          arrays_without_data(operands),
          arrays_without_data(results),
          {attributes.begin(), attributes.end()}};
}

template <class Visit>
void visit_target(std::string_view name, Visit&& visit) {
  const auto matches = [&](const auto& target) {
    return name == target.name && (visit(target), true);
  };
  require(std::apply([&](const auto&... all) { return (matches(all) || ...); }, kTargets),
          "there is no target named ", name);
}

template <class Plan>
nb::dict describe(const Target<Plan>& target, const Planned<Plan>& planned) {
  const auto& [plan, summary] = planned;
  nb::dict fields;
  fields["op"] = target.op;
  fields["kernel"] = Plan::kKernelNames[static_cast<int>(plan.kernel)];
  fields["shape"] = summary.shape;
  fields["index_bits"] = summary.index_bits;
  fields["vector_bytes"] = summary.vector_bytes;
  fields["workspace_bytes"] = summary.workspace_bytes;
  fields["accumulator"] = std::string(summary.accumulator);
  fields["bit_exact"] = summary.same_bits == SameBits::kOnEveryPlatform;
  fields["deterministic"] = summary.same_bits != SameBits::kNotPromised;
  return fields;
}

template <class Backend>
nb::dict plan_call(std::string_view name, const ArrayTypes& operands, const ArrayTypes& results,
                   const Attributes& attributes, bool in_place) {
  const Call call = call_without_data(Backend::kPlatform, operands, results, attributes, in_place);
  nb::dict fields;
  visit_target(name, [&](const auto& target) { fields = describe(target, target.plan(call)); });
  return fields;
}

}  // namespace baracuda
