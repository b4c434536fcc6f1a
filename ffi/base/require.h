// How a planner refuses a call. No kernel includes this: see `base/fail.h`.

#pragma once

#include <sstream>
#include <stdexcept>

namespace baracuda {

// The handler turns the exception into an FFI error.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... message) {
  std::ostringstream out;
  (out << ... << message);
  throw std::invalid_argument(out.str());
}

template <class... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) refuse(message...);
}

}  // namespace baracuda
