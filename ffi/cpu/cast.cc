// cast on the CPU: a loop for each pair of types, which the compiler vectorises.

#include "cpu/kernels.h"

namespace baracuda::cpu {
namespace {

template <class From, class To>
void convert(const Converter<From, To> converter, const From* source, To* result, int64_t size) {
  for (int64_t i = 0; i < size; ++i) result[i] = converter(source[i]);
}

}  // namespace

void run(const CastPlan& plan, const Threads& threads) {
  visit_cast(plan, [&](auto converter, auto* source, auto* result) {
    threads.for_ranges(plan.size, sizeof(*source) + sizeof(*result),
                       [&](int64_t begin, int64_t end) {
                         convert(converter, source + begin, result + begin, end - begin);
                       });
  });
}

}  // namespace baracuda::cpu
