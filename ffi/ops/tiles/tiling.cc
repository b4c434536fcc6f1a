#include "ops/tiles/tiling.h"

#include "base/require.h"

namespace baracuda {

std::vector<Axis> merge_axes(std::span<const Axis> axes) {
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (axis.length == 1) continue;
    if (!merged.empty() && merged.back().kind == axis.kind) {
      merged.back().length *= axis.length;
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty()) merged.push_back({1, AxisKind::kKept});
  return merged;
}

std::vector<Axis> repeated_axes(const Array& small, const Array& big) {
  const auto divides = [](int64_t a, int64_t b) { return b == 0 || (a != 0 && b % a == 0); };
  require(small.dtype == big.dtype && std::ranges::equal(small.shape, big.shape, divides), big,
          " is not a whole number of copies of ", small, " along each axis");
  if (big.size() == 0) return {{0, AxisKind::kKept}};
  std::vector<Axis> axes;
  for (int axis = 0; axis < big.rank(); ++axis) {
    axes.push_back({big.shape[axis] / small.shape[axis], AxisKind::kRepeated});
    axes.push_back({small.shape[axis], AxisKind::kKept});
  }
  return axes;
}

std::vector<int64_t> lengths_of(std::span<const Axis> axes) {
  std::vector<int64_t> lengths;
  for (const Axis& axis : axes) lengths.push_back(axis.length);
  return lengths;
}

TileMap::TileMap(std::span<const StridedAxis> axes) {
  int64_t size = 1;
  for (size_t d = 0; d < axes.size(); ++d) {
    const auto [length, stride] = axes[d];
    if (stride < 0) origin_ += static_cast<uint32_t>((length - 1) * -stride);
    if (d == 0) {
      inner_stride_ = static_cast<uint32_t>(stride);
    } else {
      float reciprocal = static_cast<float>(1.0 / static_cast<double>(size));
      if (double{reciprocal} * static_cast<double>(size) < 1) {
        reciprocal = std::nextafter(reciprocal, 1.0f);
      }
      const auto factor = static_cast<uint32_t>(stride - axes[d - 1].length * axes[d - 1].stride);
      terms_[num_terms_++] = {reciprocal, factor};
      origin_ -= kBias * factor;
    }
    size *= length;
  }
}

namespace {

Cuts make_cuts(const Axis& axis, int64_t max_steps) {
  int64_t count = ceil_div(axis.length, max_steps);
  // An odd length is symmetric only about a middle slice.
  if (axis.kind == AxisKind::kReversed && axis.length % 2 == 1) count |= 1;
  const int64_t longs = axis.length % count;
  return {axis.length, Divider(check_block_count(count)), static_cast<int>(axis.length / count),
          static_cast<uint32_t>(longs / 2), longs % 2 == 1};
}

}  // namespace

TiledAxes make_tiling(std::span<const Axis> merged, int max_elements, bool wide_index) {
  TiledAxes result;
  Tiling& tiling = result.tiling;
  tiling.wide_index = wide_index;

  // The size, in each array, of the axes passed so far.
  Offsets size = {1, 1};
  const auto pass = [&](const Axis& axis) {
    size.big *= axis.length;
    if (axis.kind != AxisKind::kRepeated) size.small *= axis.length;
  };

  size_t d = merged.size() - 1;
  for (; d > 0 && size.big * merged[d].length <= max_elements; --d) {
    result.inner.push_back(merged[d]);
    pass(merged[d]);
  }

  const Axis& cut = merged[d];
  const bool cut_repeats = cut.kind == AxisKind::kRepeated;
  tiling.cut_kind = cut.kind;
  tiling.cuts = make_cuts(cut, max_elements / size.big);
  const int64_t slices = tiling.cuts.count.divisor;
  const int max_steps = static_cast<int>(ceil_div(cut.length, slices));
  tiling.big_step = static_cast<int>(size.big);
  tiling.small_step = static_cast<int>(size.small);
  tiling.max_big = max_steps * tiling.big_step;
  tiling.max_small = (cut_repeats ? 1 : max_steps) * tiling.small_step;
  if (max_steps > 1) result.inner.push_back({max_steps, cut.kind});
  pass(cut);

  int64_t tiles = cut_repeats ? 1 : slices, copies = cut_repeats ? slices : 1;
  while (d-- > 0) {
    const Axis& axis = merged[d];
    (axis.kind == AxisKind::kRepeated ? copies : tiles) *= axis.length;
    check_block_count(tiles * copies);
    const Divider length(axis.length);
    if (axis.kind == AxisKind::kRepeated) {
      tiling.repeated.axes[tiling.repeated.rank++] = {length, {size.big, 0}};
    } else if (axis.kind == AxisKind::kReversed) {
      tiling.outer.axes[tiling.outer.rank++] = {length, {size.big, -size.small}};
      tiling.small_origin += (axis.length - 1) * size.small;
    } else {
      tiling.outer.axes[tiling.outer.rank++] = {length, size};
    }
    pass(axis);
  }
  tiling.num_tiles = static_cast<uint32_t>(tiles);
  tiling.num_copies = static_cast<uint32_t>(copies);
  return result;
}

}  // namespace baracuda
