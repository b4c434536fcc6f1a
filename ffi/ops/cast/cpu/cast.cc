// cast on the CPU: a loop for each pair of types, which the compiler vectorises.
//
// Two kinds of source would keep it from doing that well, and are first turned into a native float:
// the narrow floats that are widened in bulk, and 64-bit integers on their way to a narrow float.

#include "ops/cast/cast.h"

#include "cpu/threads.h"
#include "cpu/widen.h"

namespace baracuda::cpu {
namespace {

// Few, so that reading the source and writing the result still overlap.
constexpr ptrdiff_t kBufferElements = 256;

// Equals static_cast<double>, for which AVX2 has no vector instruction. Each half of the integer
// becomes the last digits of a power of two, and the one inexact step is their sum.
template <class Integer>
JB_INLINE double to_double(Integer value) {
  constexpr uint64_t kOffset = std::is_signed_v<Integer> ? uint64_t{1} << 63 : 0;
  const uint64_t bits = static_cast<uint64_t>(value) + kOffset;
  const double high = bit_cast<double>(bit_cast<uint64_t>(0x1p84) | bits >> 32);
  const double low = bit_cast<double>(bit_cast<uint64_t>(0x1p52) | (bits & 0xffffffff));
  return high - (0x1p84 + 0x1p52 + double{kOffset}) + low;
}

// Not inlined, so that the sources that pass through one float share its loop.
template <class From, class To>
[[gnu::noinline]] void convert_directly(const Converter<From, To> converter, const From* source,
                                        To* result, ptrdiff_t size) {
  for (ptrdiff_t i = 0; i < size; ++i) result[i] = converter(source[i]);
}

// `prepare(source, buffer, size)` fills a buffer of `Float` with values that convert alike.
template <class Float, class From, class To, class Prepare>
void convert_through(Prepare prepare, bool saturate, const From* source, To* result,
                     ptrdiff_t size) {
  const Converter<Float, To> converter(saturate);
  alignas(64) Float buffer[kBufferElements];
  for (ptrdiff_t done = 0; done < size; done += kBufferElements) {
    const ptrdiff_t count = least(kBufferElements, size - done);
    prepare(source + done, buffer, count);
    convert_directly(converter, buffer, result + done, count);
  }
}

template <class Integer>
void round_all_to_odd(const Integer* values, double* out, ptrdiff_t size) {
  for (ptrdiff_t i = 0; i < size; ++i) out[i] = to_double(round_to_odd_integer(values[i]));
}

template <class From, class To>
void convert_range(bool saturate, const From* source, To* result, ptrdiff_t size) {
  if constexpr (WidenedInBulk<From>) {
    convert_through<float>(widen_all<From>, saturate, source, result, size);
  } else if constexpr (std::is_integral_v<From> && sizeof(From) == 8 && Narrow<To>) {
    convert_through<double>(round_all_to_odd<From>, saturate, source, result, size);
  } else {
    convert_directly(Converter<From, To>(saturate), source, result, size);
  }
}

void convert(const CastPlan& plan, const Threads& threads) {
  const int bytes = width_of(plan.from) + width_of(plan.to);
  threads.for_ranges(plan.size, bytes, [&](int64_t begin, int64_t end) {
    visit_cast(plan, [&](auto, auto* source, auto* result) {
      convert_range(plan.saturate, source + begin, result + begin, end - begin);
    });
  });
}

}  // namespace

void run(const CastPlan& plan, const Threads& threads) { convert(plan, threads); }

}  // namespace baracuda::cpu
