#include "base/call.h"

#include <functional>
#include <numeric>

#include "base/require.h"

namespace baracuda {

int64_t product(Shape shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::ostream& operator<<(std::ostream& out, const Array& array) {
  out << name_of(array.dtype) << '[';
  for (int axis = 0; axis < array.rank(); ++axis) out << (axis ? ", " : "") << array.shape[axis];
  return out << ']';
}

std::span<const int64_t> Call::integers(std::string_view name) const {
  const auto found = std::ranges::find_if(attributes, [&](auto& a) { return a.first == name; });
  require(found != attributes.end(), "the attribute `", name, "` is missing");
  if (const int64_t* value = std::get_if<int64_t>(&found->second)) return {value, 1};
  return std::get<std::span<const int64_t>>(found->second);
}

int64_t Call::integer(std::string_view name) const {
  const std::span<const int64_t> values = integers(name);
  require(values.size() == 1, "the attribute `", name, "` must be one value, got ", values.size());
  return values[0];
}

void Call::expect_arrays(size_t num_operands, size_t num_results) const {
  require(operands.size() == num_operands && results.size() == num_results, "expected ",
          num_operands, " operands and ", num_results, " results, got ", operands.size(), " and ",
          results.size());
  for (const std::vector<Array>* arrays : {&operands, &results}) {
    for (const Array& array : *arrays) {
      require(array.size() == 0 || phase_of(array.data) % width_of(array.dtype) == 0,
              "the buffer of ", array, " is not aligned to its elements");
    }
  }
}

bool Call::needs_wide_index() const {
  const auto is_large = [](const Array& array) { return array.bytes() > kMaxInt32; };
  return force_wide_index || std::ranges::any_of(operands, is_large) ||
         std::ranges::any_of(results, is_large);
}

void expect_type(std::string_view name, const Array& array, DType dtype, Shape batch,
                 std::initializer_list<int64_t> row) {
  if (array.dtype == dtype && array.shape.size() == batch.size() + row.size() &&
      std::ranges::equal(array.shape.first(batch.size()), batch) &&
      std::ranges::equal(array.shape.last(row.size()), row)) {
    return;
  }
  std::vector<int64_t> shape(batch.begin(), batch.end());
  shape.insert(shape.end(), row);
  refuse('`', name, "` must be ", Array{dtype, shape, nullptr}, ", got ", array);
}

Workspace::Workspace(const Array& array) : data_(array.data), size_(array.size()) {
  require(array.dtype == DType::kUint8, "the workspace must be uint8, got ", array);
  require(size_ == 0 || phase_of(data_) == 0, "the workspace must be aligned to 16 bytes");
}

std::byte* Workspace::take_bytes(int64_t bytes) {
  require(bytes <= size_ - used_, "the workspace must hold at least ", used_ + bytes,
          " bytes, got ", size_);
  std::byte* taken = data_ ? data_ + used_ : nullptr;
  used_ = least(round_up(used_ + bytes, 8), size_);
  return taken;
}

uint32_t check_block_count(int64_t count) {
  require(count <= kMaxInt32, "the arrays are too large to index; split them");
  return static_cast<uint32_t>(count);
}

Fill Fill::check(const Array& fill, DType dtype, Shape batch) {
  expect_type("fill_value", fill, dtype, fill.rank() == 0 ? Shape{} : batch);
  return {fill.data, width_of(dtype), fill.rank() == 0 ? 0 : width_of(dtype)};
}

}  // namespace baracuda
