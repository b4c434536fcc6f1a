// The XLA FFI handlers: each reads its call frame, asks the planner, and runs the plan.

#pragma once

#include "xla/ffi/api/ffi.h"
#include "xla/targets.h"

namespace baracuda {

namespace ffi = xla::ffi;

// Throws std::invalid_argument for what no planner could take.
Call read_call(Platform platform, ffi::RemainingArgs operands, ffi::RemainingRets results,
               ffi::Dictionary attributes);

template <class Backend, size_t kIndex>
ffi::Error handle(typename Backend::Resource resource, ffi::RemainingArgs operands,
                  ffi::RemainingRets results, ffi::Dictionary attributes) {
  const auto& target = std::get<kIndex>(kTargets);
  const auto message = [&](const std::exception& error) {
    return std::string(target.name) + ": " + error.what();
  };
  try {
    Call call = read_call(Backend::kPlatform, operands, results, attributes);
    call.device = Backend::device();
    Backend::run(call, target.plan(call).plan, resource);
    return ffi::Error::Success();
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(message(error));
  } catch (const std::exception& error) {
    return ffi::Error::Internal(message(error));
  }
}

template <class Backend, size_t kIndex>
XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
  static const auto* bound =
      Backend::finish(
          ffi::Ffi::Bind().Ctx<typename Backend::Context>().RemainingArgs().RemainingRets().Attrs(),
          handle<Backend, kIndex>)
          .release();
  return bound->Call(frame);
}

}  // namespace baracuda
