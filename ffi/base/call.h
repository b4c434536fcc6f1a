// A native call as the planners see it, and the checks that they share.

#pragma once

#include <iosfwd>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "base/device.h"
#include "base/plan.h"

namespace baracuda {

using Shape = std::span<const int64_t>;

// Positions in a row, and the number of blocks in a launch, are int32.
inline constexpr int64_t kMaxInt32 = 0x7fffffff;

int64_t product(Shape shape);

// A dense, row-major array. `data` is null in a call that is planned and not run.
struct Array {
  DType dtype;
  Shape shape;
  std::byte* data;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return product(shape); }
  int64_t bytes() const { return size() * width_of(dtype); }
};

std::ostream& operator<<(std::ostream& out, const Array& array);

enum class Platform : uint8_t { kCpu, kCuda };

// A boolean, an integer or a list of integers.
using Attribute = std::variant<int64_t, std::span<const int64_t>>;

// It borrows its shapes, names and lists, since copying them would cost as much as a small kernel.
struct Call {
  Platform platform = Platform::kCpu;
  // Whether the first result has the first operand's buffer.
  bool in_place = false;
  // Lets tests reach the 64-bit index of the family `tiles` with small arrays.
  bool force_wide_index = false;
  std::vector<Array> operands;
  std::vector<Array> results;
  std::vector<std::pair<std::string_view, Attribute>> attributes;
  // On CUDA.
  Device device = {};

  // A single value counts as a list of one, and the other way round.
  std::span<const int64_t> integers(std::string_view name) const;
  int64_t integer(std::string_view name) const;

  // Checks the numbers of arrays, and that each array is aligned for its dtype.
  void expect_arrays(size_t num_operands, size_t num_results) const;
  // Whether an offset into one of the arrays, in bytes, may need more than 32 bits.
  bool needs_wide_index() const;
};

// Requires `array` to have `dtype`, and the shape `batch` followed by `row`.
void expect_type(std::string_view name, const Array& array, DType dtype, Shape batch,
                 std::initializer_list<int64_t> row = {});

// Hands out the workspace from the front.
class Workspace {
 public:
  explicit Workspace(const Array& array);

  int64_t size() const { return size_; }

  struct Span {
    std::byte* data;
    int64_t bytes;
  };
  int64_t used() const { return used_; }
  // What has been taken since `used()` gave `start`.
  Span since(int64_t start) const { return {data_ ? data_ + start : nullptr, used_ - start}; }

  template <class T>
  T* take(int64_t bytes) {
    return reinterpret_cast<T*>(take_bytes(bytes));
  }

  // Takes whole vectors, so that the next array starts on one if this one does.
  template <class T>
  T* take_vectors(int64_t bytes) {
    return take<T>(round_up<int64_t>(bytes, kVectorBytes));
  }

 private:
  std::byte* take_bytes(int64_t bytes);

  std::byte* data_;
  int64_t size_;
  int64_t used_ = 0;
};

// Returns a number of tiles or blocks, which has to fit in a launch.
uint32_t check_block_count(int64_t count);

// A scalar for all rows, or one for each.
struct Fill {
  const std::byte* data;
  int width;
  int row_stride;

  static Fill check(const Array& fill, DType dtype, Shape batch);

  JB_INLINE const std::byte* of_row(int64_t row) const { return data + row * row_stride; }
};

}  // namespace baracuda
