#include "base/encoding.h"

#include <limits>

#include "base/require.h"

namespace baracuda {
namespace {

Equality equality_of(DType dtype, bool equal_nan) {
  Equality equality = {is_float(dtype), equal_nan, 0};
  if (!equality.is_float) return equality;
  visit_float(dtype, [&]<class T>(T) {
    if constexpr (Narrow<T>) {
      equality.infinity = T::kOverflow - !T::kHasInfinity;
    } else {
      equality.infinity = bit_cast<Bits<sizeof(T)>>(std::numeric_limits<T>::infinity());
    }
  });
  return equality;
}

}  // namespace

void Encoding::merge_parts() {
  const int bytes = parts * key_bytes();
  const bool is_word =
      std::has_single_bit(unsigned(bytes)) && bytes <= least(common_alignment(keys, values), 8);
  if (!is_word || equality.is_float || fill.row_stride != 0) return;
  merged = std::exchange(parts, 1);
  by_parts = Divider(1);
}

Encoding check_encoding(const Call& call, bool has_parts) {
  const bool masked = call.operands.size() == 3;
  const bool index = call.integer("index"), inverse = call.integer("inverse");
  call.expect_arrays(2 + masked, 4 + index + inverse);
  const Array &x = call.operands[0], &values = call.results[0];
  require(is_number(x.dtype), "there is no kernel that compares ", x);
  require(x.rank() > has_parts && values.rank() > has_parts, "`x` and `values` need ",
          has_parts ? "two axes" : "an axis", ", got ", x, " and ", values);
  const Shape batch = x.shape.first(x.rank() - 1 - has_parts);
  const int64_t length = x.shape[batch.size()], size = values.shape[values.rank() - 1 - has_parts];
  const int64_t parts = has_parts ? x.shape.back() : 1;
  require(parts > has_parts && parts <= kMaxKeyBytes / width_of(x.dtype),
          "a key must have several parts, and at most ", kMaxKeyBytes, " bytes, got ", x);
  require(length <= kMaxInt32 && size <= kMaxInt32, "the rows of ", x, " and ", values,
          " must be shorter than 2^31");
  has_parts ? expect_type("values", values, x.dtype, batch, {size, parts})
            : expect_type("values", values, x.dtype, batch, {size});

  Encoding encoding = {};
  encoding.keys = x.data;
  encoding.fill = Fill::check(call.operands[1], x.dtype, batch);
  encoding.equality = equality_of(x.dtype, call.integer("equal_nan"));
  encoding.values = values.data;
  if (masked) {
    expect_type("where", call.operands[2], DType::kBool, batch, {length});
    encoding.where = reinterpret_cast<const uint8_t*>(call.operands[2].data);
  }
  size_t next = 1;
  const auto integers = [&](std::string_view name, std::initializer_list<int64_t> row) {
    expect_type(name, call.results[next], DType::kInt32, batch, row);
    return reinterpret_cast<int32_t*>(call.results[next++].data);
  };
  encoding.counts = integers("counts", {size});
  encoding.num_runs = integers("num_runs", {});
  if (index) encoding.index = integers("index", {size});
  if (inverse) encoding.inverse = integers("inverse", {length});

  encoding.rows = product(batch);
  encoding.length = static_cast<int>(length);
  encoding.size = static_cast<int>(size);
  encoding.by_length = Divider(length);
  encoding.by_size = Divider(size);
  encoding.parts = static_cast<int>(parts);
  encoding.by_parts = Divider(parts);
  encoding.is_signed = is_signed_integer(x.dtype) || is_float(x.dtype);
  return encoding;
}

}  // namespace baracuda
