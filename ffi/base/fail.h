// Reports a fault that is not the caller's.
//
// The kernels' headers stay clear of <string>, and so of <stdexcept> and <sstream>: nvcc would take
// most of a second longer for each source.

#pragma once

#include <initializer_list>
#include <string_view>

namespace baracuda {

// Throws an exception, which the handler turns into an FFI error.
[[noreturn, gnu::cold]] void fail(std::initializer_list<std::string_view> message);

}  // namespace baracuda
