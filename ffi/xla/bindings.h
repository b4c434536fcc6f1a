// What every extension module exports: its handlers, the planner, and a way to run a kernel
// without XLA, whose allocator would hide an overrun from the sanitizers.

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "xla/handlers.h"

namespace baracuda {

namespace nb = nanobind;

using ArrayTypes = std::vector<std::pair<std::string, std::vector<int64_t>>>;
using Attributes = std::map<std::string, std::vector<int64_t>>;
using HostBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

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
                              const ArrayTypes& results, const Attributes& attributes) {
  return {platform,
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

template <class Backend>
nb::dict list_handlers() {
  nb::dict handlers;
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    ((handlers[std::get<kIndex>(kTargets).name] =
          nb::capsule(reinterpret_cast<void*>(&handler<Backend, kIndex>))),
     ...);
  }(std::make_index_sequence<std::tuple_size_v<decltype(kTargets)>>());
  return handlers;
}

inline nb::dict describe(const char* op, const Call& call, const Summary& summary) {
  nb::dict fields;
  fields["op"] = op;
  fields["kernel"] = summary.kernel;
  fields["shape"] = summary.shape;
  fields["index_bits"] = call.needs_wide_index() ? 64 : 32;
  fields["vector_bytes"] = summary.vector_bytes;
  fields["workspace_bytes"] = summary.workspace_bytes;
  fields["accumulator"] = std::string(summary.accumulator);
  fields["bit_exact"] = summary.bit_exact;
  fields["deterministic"] = true;  // No kernel adds floats with atomics.
  return fields;
}

template <class Backend>
nb::dict plan_call(std::string_view name, const ArrayTypes& operands, const ArrayTypes& results,
                   const Attributes& attributes) {
  const Call call = call_without_data(Backend::kPlatform, operands, results, attributes);
  nb::dict fields;
  visit_target(name, [&](const auto& target) {
    fields = describe(target.op, call, target.plan(call).summary);
  });
  return fields;
}

// Runs a target on copies of `buffers`, the operands' bytes and then the results', and copies the
// results back. Each copy starts `offsets[i]` bytes into an allocation that ends where it does.
// Without `prefill` the results start unwritten, for the tools that track that.
template <class Backend>
nb::dict run_call(std::string_view name, const ArrayTypes& operands, const ArrayTypes& results,
                  const Attributes& attributes, const std::vector<HostBytes>& buffers,
                  const std::vector<size_t>& offsets, bool in_place, bool wide_index, int threads,
                  bool prefill) {
  Call call = call_without_data(Backend::kPlatform, operands, results, attributes);
  call.force_wide_index = wide_index;
  const size_t count = operands.size() + results.size();
  require(buffers.size() == count && offsets.size() == count, "expected ", count, " buffers");

  std::vector<std::shared_ptr<std::byte>> memory;
  for (size_t i = 0; i < count; ++i) {
    const bool is_operand = i < operands.size();
    Array& array = is_operand ? call.operands[i] : call.results[i - operands.size()];
    require(array.bytes() == int64_t(buffers[i].size()), "buffer ", i, " does not hold ", array);
    memory.push_back(Backend::allocate(offsets[i] + buffers[i].size()));
    array.data = memory.back().get() + offsets[i];
    if (is_operand || prefill) Backend::copy(array.data, buffers[i].data(), buffers[i].size());
  }
  if (in_place) {
    require(call.results.at(0).bytes() == call.operands.at(0).bytes(), "sizes differ in place");
    call.results[0].data = call.operands[0].data;
  }

  nb::dict fields;
  size_t outputs = results.size();
  visit_target(name, [&](const auto& target) {
    const auto [plan, summary] = target.plan(call);
    fields = describe(target.op, call, summary);
    outputs -= summary.workspace_bytes > 0;
    const nb::gil_scoped_release unlocked;
    Backend::run_alone(plan, threads);
  });
  for (size_t i = 0; i < outputs; ++i) {
    const HostBytes& buffer = buffers[operands.size() + i];
    Backend::copy(buffer.data(), call.results[i].data, buffer.size());
  }
  return fields;
}

template <class Backend>
void define_module(nb::module_& module) {
  module.attr("version") = JAX_BARACUDA_VERSION;
  module.attr("jaxlib_version") = JAX_BARACUDA_JAXLIB_VERSION;
  module.def("handlers", list_handlers<Backend>);
  module.def("plan", plan_call<Backend>);
  module.def("run", run_call<Backend>);
}

}  // namespace baracuda
