#include "base/fail.h"

#include <stdexcept>
#include <string>

namespace baracuda {

void fail(std::initializer_list<std::string_view> message) {
  std::string text;
  for (const std::string_view part : message) text += part;
  throw std::runtime_error(text);
}

}  // namespace baracuda
