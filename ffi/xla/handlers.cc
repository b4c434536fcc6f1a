#include "xla/handlers.h"

#include "base/require.h"

namespace baracuda {
namespace {

DType read_dtype(ffi::DataType type) {
  using enum ffi::DataType;
  static constexpr std::pair<ffi::DataType, DType> kKnown[] = {
      {PRED, DType::kBool},
      {S8, DType::kInt8},
      {S16, DType::kInt16},
      {S32, DType::kInt32},
      {S64, DType::kInt64},
      {U8, DType::kUint8},
      {U16, DType::kUint16},
      {U32, DType::kUint32},
      {U64, DType::kUint64},
      {F8E4M3FN, DType::kFloat8E4M3FN},
      {F8E5M2, DType::kFloat8E5M2},
      {F16, DType::kFloat16},
      {BF16, DType::kBFloat16},
      {F32, DType::kFloat32},
      {F64, DType::kFloat64},
      {C64, DType::kComplex64},
      {C128, DType::kComplex128},
      {F8E3M4, DType::kOtherFloat8},
      {F8E4M3, DType::kOtherFloat8},
      {F8E4M3B11FNUZ, DType::kOtherFloat8},
      {F8E4M3FNUZ, DType::kOtherFloat8},
      {F8E5M2FNUZ, DType::kOtherFloat8},
      {F8E8M0FNU, DType::kOtherFloat8},
  };
  for (const auto& [theirs, ours] : kKnown) {
    if (theirs == type) return ours;
  }
  // int4 and its like arrive packed, although XLA reports a byte for each.
  refuse("the kernels take only elements of a whole number of bytes");
}

Array read_array(const ffi::AnyBuffer& buffer) {
  const ffi::AnyBuffer::Dimensions shape = buffer.dimensions();
  return {read_dtype(buffer.element_type()), Shape(shape.begin(), shape.size()),
          static_cast<std::byte*>(buffer.untyped_data())};
}

Attribute read_attribute(const ffi::Dictionary& attributes, std::string_view name) {
  if (attributes.contains<bool>(name)) return int64_t{*attributes.get<bool>(name)};
  if (attributes.contains<int64_t>(name)) return *attributes.get<int64_t>(name);
  const auto list = attributes.get<ffi::Span<const int64_t>>(name);
  require(list.has_value(), "the attribute `", name,
          "` must be a bool, an int64 or an int64 array");
  return std::span(list->begin(), list->size());
}

}  // namespace

Call read_call(Platform platform, ffi::RemainingArgs operands, ffi::RemainingRets results,
               ffi::Dictionary attributes) {
  Call call;
  call.platform = platform;
  call.operands.reserve(operands.size());
  call.results.reserve(results.size());
  call.attributes.reserve(attributes.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto buffer = operands.get<ffi::AnyBuffer>(i);
    require(buffer.has_value(), "operand ", i, " is not an array");
    call.operands.push_back(read_array(*buffer));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    auto buffer = results.get<ffi::AnyBuffer>(i);
    require(buffer.has_value(), "result ", i, " is not an array");
    call.results.push_back(read_array(**buffer));
  }
  call.in_place = !call.operands.empty() && !call.results.empty() &&
                  call.operands[0].data == call.results[0].data;
  for (std::string_view name : attributes) {
    call.attributes.emplace_back(name, read_attribute(attributes, name));
  }
  return call;
}

}  // namespace baracuda
