#pragma once
#include <cstdint>
#include <cstdlib>
namespace baracuda {
inline int64_t tunable(const char* name, int64_t value) {
  const char* s = getenv(name);
  return s ? atoll(s) : value;
}
}  // namespace baracuda
