// Asks for memory that the processor's own prefetchers would not find in time.

#pragma once

#include <cstddef>

#include "base/portable.h"

namespace baracuda::cpu {

inline constexpr int kLineBytes = 64;

// The processor cannot follow as many streams of writes as a scatter has.
JB_INLINE void prefetch_next_line(const void* written) {
  __builtin_prefetch(static_cast<const std::byte*>(written) + kLineBytes, 1);
}

// Every line of `bytes` bytes, of which there is one at least.
JB_INLINE void prefetch_bytes(const void* read, int bytes) {
  const auto* first = static_cast<const std::byte*>(read);
  for (int i = 0; i < bytes - 1; i += kLineBytes) __builtin_prefetch(first + i);
  __builtin_prefetch(first + bytes - 1);
}

}  // namespace baracuda::cpu
