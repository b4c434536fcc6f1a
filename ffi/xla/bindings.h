// What every extension module exports.
//
// Its `Backend` has the platform; `Where`, which the kernels' `run` takes; the `Context` and
// `Resource` that XLA passes in its place; `finish`, which gives a handler its traits; `device` and
// `run` for the handlers; and `run_alone`, `allocate` and `copy` for direct calls.

#pragma once

#include "xla/direct_calls.h"
#include "xla/handlers.h"
#include "xla/planning.h"

namespace baracuda {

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

template <class Backend>
void define_module(nb::module_& module) {
  module.attr("version") = JAX_BARACUDA_VERSION;
  module.attr("jaxlib_version") = JAX_BARACUDA_JAXLIB_VERSION;
  module.def("handlers", list_handlers<Backend>);
  module.def("plan", plan_call<Backend>);
  module.def("rehearse", rehearse_call<Backend>);
  module.def("run", run_call<Backend>);
}

}  // namespace baracuda
