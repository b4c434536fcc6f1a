// The element types, and how a kernel is chosen for one at run time.

#pragma once

#include <string_view>

#include "base/fail.h"
#include "base/narrow_float.h"
#include "base/portable.h"

namespace baracuda {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat8E4M3FN,
  kFloat8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  // Any other float8, which the kernels can move and nothing else.
  kOtherFloat8,
};

struct DTypeInfo {
  std::string_view name;
  int bytes;
};

inline constexpr DTypeInfo kDTypes[] = {
    {"bool", 1},        {"int8", 1},        {"int16", 2},    {"int32", 4},   {"int64", 8},
    {"uint8", 1},       {"uint16", 2},      {"uint32", 4},   {"uint64", 8},  {"float8_e4m3fn", 1},
    {"float8_e5m2", 1}, {"float16", 2},     {"bfloat16", 2}, {"float32", 4}, {"float64", 8},
    {"complex64", 8},   {"complex128", 16}, {"float8", 1},
};

constexpr std::string_view name_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].name; }
constexpr int width_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].bytes; }

constexpr bool is_signed_integer(DType dtype) {
  return dtype >= DType::kInt8 && dtype <= DType::kInt64;
}
constexpr bool is_integer(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUint64; }
constexpr bool is_float(DType dtype) {
  return dtype >= DType::kFloat8E4M3FN && dtype <= DType::kFloat64;
}
constexpr bool is_complex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128;
}
// Whether the kernels can convert and compare it.
constexpr bool is_number(DType dtype) { return dtype <= DType::kFloat64; }
// Whether they can add it.
constexpr bool is_summand(DType dtype) {
  return is_integer(dtype) || is_float(dtype) || is_complex(dtype);
}

// The dtype of each part of a complex number, or else the dtype itself.
constexpr DType real_part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// The dtype in which, as far as users can tell, sums are formed.
constexpr DType accumulator_of(DType dtype) {
  return is_float(dtype) && width_of(dtype) < 4 ? DType::kFloat32 : dtype;
}

struct Bool {
  uint8_t bits;
};

// Each visit_* function calls `visit` with a value of the C++ type that stands for its argument.

template <int kMaxBytes = kVectorBytes, class Visit>
JB_INLINE void visit_width(int bytes, Visit&& visit) {
  if (bytes == 1) return visit(Bits<1>{});
  if (bytes == 2) return visit(Bits<2>{});
  if (bytes == 4) return visit(Bits<4>{});
  if constexpr (kMaxBytes == kVectorBytes) {
    if (bytes == kVectorBytes) return visit(Vector{});
  }
  return visit(Bits<8>{});
}

template <class Visit>
void visit_flag(bool flag, Visit&& visit) {
  flag ? visit(std::true_type{}) : visit(std::false_type{});
}

template <class Visit>
void visit_float(DType dtype, Visit&& visit) {
  if (dtype == DType::kFloat8E4M3FN) return visit(Float8E4M3FN{});
  if (dtype == DType::kFloat8E5M2) return visit(Float8E5M2{});
  if (dtype == DType::kFloat16) return visit(Float16{});
  if (dtype == DType::kBFloat16) return visit(BFloat16{});
  if (dtype == DType::kFloat32) return visit(float{});
  if (dtype == DType::kFloat64) return visit(double{});
  fail({"a dtype without a kernel passed the checks"});
}

// A boolean is visited as the uint8 that holds it.
template <class Visit>
void visit_number(DType dtype, Visit&& visit) {
  if (is_float(dtype)) return visit_float(dtype, visit);
  visit_width<8>(width_of(dtype), [&](auto bits) {
    is_signed_integer(dtype) ? visit(std::make_signed_t<decltype(bits)>{}) : visit(bits);
  });
}

}  // namespace baracuda
