// What only the tests call: a rehearsal of a call's dispatch, and a way to run its kernel without
// XLA, whose allocator would hide an overrun from the sanitizers.

#pragma once

#include <cxxabi.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include <memory>

#include "base/rehearsal.h"
#include "base/require.h"
#include "xla/planning.h"

namespace baracuda {

using HostBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// The fields of a `Device` to plan for, whichever is present.
using DeviceFigures = std::array<int, 2>;

inline Device device_of(DeviceFigures figures) { return {figures[0], figures[1]}; }

// The plan's fields, and under "launches" a name that holds the function's for each launch.
template <class Backend, class Plan>
nb::dict rehearse(const Target<Plan>& target, const Planned<Plan>& planned) {
  Rehearsal rehearsal;
  dispatch(planned.plan, typename Backend::Where(rehearsal));
  nb::list launches;
  for (const auto& [kernel, blocks, shared_bytes] : rehearsal) {
    const std::unique_ptr<char, void (*)(void*)> name(
        abi::__cxa_demangle(kernel->name(), nullptr, nullptr, nullptr), std::free);
    launches.append(
        nb::make_tuple(nb::str(name ? name.get() : kernel->name()), blocks, shared_bytes));
  }
  nb::dict fields = describe(target, planned);
  fields["launches"] = launches;
  return fields;
}

template <class Backend>
nb::dict rehearse_call(std::string_view name, const ArrayTypes& operands, const ArrayTypes& results,
                       const Attributes& attributes, bool in_place, DeviceFigures figures) {
  Call call = call_without_data(Backend::kPlatform, operands, results, attributes, in_place);
  call.device = device_of(figures);
  nb::dict fields;
  visit_target(name,
               [&](const auto& target) { fields = rehearse<Backend>(target, target.plan(call)); });
  return fields;
}

// Runs a target on copies of `buffers`, the operands' bytes and then the results', and copies the
// results back. Each copy starts `offsets[i]` bytes into an allocation that ends where it does.
// Without `prefill` the results start unwritten, for the tools that track that, and the workspace
// is not copied back.
template <class Backend>
nb::dict run_call(std::string_view name, const ArrayTypes& operands, const ArrayTypes& results,
                  const Attributes& attributes, bool in_place, std::optional<DeviceFigures> figures,
                  const std::vector<HostBytes>& buffers, const std::vector<size_t>& offsets,
                  bool wide_index, int threads, bool prefill) {
  Call call = call_without_data(Backend::kPlatform, operands, results, attributes, in_place);
  call.device = figures ? device_of(*figures) : Backend::device();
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
    const auto planned = target.plan(call);
    fields = rehearse<Backend>(target, planned);
    outputs -= planned.summary.workspace_bytes > 0 && !prefill;
    const nb::gil_scoped_release unlocked;
    Backend::run_alone(planned.plan, threads);
  });
  for (size_t i = 0; i < outputs; ++i) {
    const HostBytes& buffer = buffers[operands.size() + i];
    Backend::copy(buffer.data(), call.results[i].data, buffer.size());
  }
  return fields;
}

}  // namespace baracuda
