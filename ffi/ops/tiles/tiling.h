// The geometry that flip, repeat and repeat's gradient share.
//
// Each relates a *big* array, which has all the axes in order, to a *small* one, which lacks the
// repeated axes and runs backwards along the reversed ones. A tile is some innermost axes whole,
// and a slice of the next one, the *cut* axis. So it is contiguous in both arrays whatever the
// shape, and all the rearranging happens inside it. Repeated axes outside the tile make *copies*
// of it in the big array.
//
// A flip of the last axis of [4, 3], in tiles of six, and a repeat of [2, 3] by (2, 2):
//
//   small  |abc def|ghi jkl|          small  |abc def|
//   big    |cba fed|ihg lkj|          big    |abcabc defdef|abcabc defdef|
//           tile 0  tile 1                    tile 0        its second copy

#pragma once

#include <cmath>
#include <vector>

#include "base/call.h"

namespace baracuda {

enum class AxisKind : uint8_t { kKept, kReversed, kRepeated };

struct Axis {
  int64_t length;
  AxisKind kind;
};

// Drops unit axes and merges neighbours of one kind. At least one axis is left.
std::vector<Axis> merge_axes(std::span<const Axis> axes);

// The axes of `big` seen as copies of `small`, whose shape must divide it.
std::vector<Axis> repeated_axes(const Array& small, const Array& big);

std::vector<int64_t> lengths_of(std::span<const Axis> axes);

inline constexpr int kMaxTileElements = 1 << 15;

struct StridedAxis {
  int64_t length;
  int64_t stride;
};

// Maps a position in a tile to the sum of its coordinates times their strides.
//
// Peeling off the coordinates one by one would be a chain of divisions. But with q[d] the position
// divided by the size of the d innermost axes, coordinate d is q[d] - length[d] * q[d + 1], so the
// sum is linear in the quotients. They are independent of each other, and small enough to be exact
// in float32. Each axis then costs two instructions on the device: one for q[d], one to add its
// term.
class TileMap {
 public:
  TileMap() = default;
  // Takes the innermost axis first. Negative strides start from their far end.
  explicit TileMap(std::span<const StridedAxis> axes);

  JB_INLINE bool is_identity() const { return num_terms_ == 0 && inner_stride_ == 1; }
  int inner_stride() const { return static_cast<int>(inner_stride_); }

  // Maps the positions `first + distance(i)`, and adds `extra` to each offset. A position outside
  // the tile gives an arbitrary one.
  template <int kCount, class Distance>
  JB_INLINE void apply(int first, Distance distance, uint32_t extra,
                       uint32_t (&offset)[kCount]) const {
    float position[kCount];
    JB_UNROLL
    for (int i = 0; i < kCount; ++i) {
      offset[i] = origin_ + extra + first * inner_stride_ + distance(i) * inner_stride_;
      position[i] = static_cast<float>(first) + static_cast<float>(distance(i));
    }
    JB_NO_UNROLL
    for (int d = 0; d < num_terms_; ++d) {
      const Term term = terms_[d];
      JB_UNROLL
      for (int i = 0; i < kCount; ++i) {
        offset[i] += biased_quotient(position[i], term.reciprocal) * term.factor;
      }
    }
  }

  JB_INLINE uint32_t operator()(int position) const {
    uint32_t offset[1];
    apply(position, [](int) { return 0; }, 0, offset);
    return offset[0];
  }

 private:
  // The bits of 2^23. From there on float32 counts in ones, so adding it to a quotient and rounding
  // down leaves the integer part in the low bits.
  static constexpr uint32_t kBias = 0x4b000000;

  JB_INLINE static uint32_t biased_quotient(float position, float reciprocal) {
#ifdef __CUDA_ARCH__
    return __float_as_uint(__fmaf_rd(position, reciprocal, 0x1p23f));
#else
    return kBias + static_cast<int32_t>(double{position} * reciprocal);
#endif
  }

  struct alignas(8) Term {
    float reciprocal;  // Rounded up.
    uint32_t factor;
  };

  int num_terms_ = 0;
  uint32_t inner_stride_ = 0;
  uint32_t origin_ = 0;  // Less the quotients' biases, modulo 2^32.
  Term terms_[std::bit_width(unsigned{kMaxTileElements})] = {};
};

struct Offsets {
  int64_t big;
  int64_t small;
};

// Some of the axes outside the tile, innermost first, as digits of one number.
template <int kMaxRank>
struct OuterAxes {
  int rank = 0;
  struct {
    Divider length;
    Offsets stride;
  } axes[kMaxRank] = {};

  template <class Index>
  JB_INLINE Offsets offsets(uint32_t number) const {
    Index big = 0, small = 0;
    JB_NO_UNROLL
    for (int d = 0; d < rank; ++d) {
      const auto digit = static_cast<Index>(axes[d].length.take_digit(number));
      big += digit * static_cast<Index>(axes[d].stride.big);
      small += digit * static_cast<Index>(axes[d].stride.small);
    }
    return {big, small};
  }
};

// Cuts an axis into slices that differ by at most one step. Along a reversed axis the cuts are
// symmetric, so that a tile's mirror image is a tile too.
struct Cuts {
  int64_t length;
  Divider count;
  int short_steps;
  uint32_t long_at_each_end;
  bool long_in_middle;

  JB_INLINE int64_t start(uint32_t slice) const {
    const uint32_t last_short = count.divisor - long_at_each_end;
    const uint32_t longs = least(slice, long_at_each_end) + (most(slice, last_short) - last_short) +
                           (long_in_middle && slice > count.divisor / 2);
    return int64_t{slice} * short_steps + longs;
  }

  JB_INLINE int steps(uint32_t slice) const {
    return short_steps + (slice < long_at_each_end || slice >= count.divisor - long_at_each_end ||
                          (long_in_middle && slice == count.divisor / 2));
  }
};

// A contiguous stretch of an array, in elements.
struct Stretch {
  int64_t start;
  int size;
};

struct Tile {
  Stretch big;  // Of the first copy, and as large as the largest.
  Stretch small;
};

struct Tiling {
  uint32_t num_tiles = 0;
  uint32_t num_copies = 0;
  bool wide_index = false;

  AxisKind cut_kind = AxisKind::kKept;
  Cuts cuts = {};
  // Elements in one step along the cut axis, and in the largest tile.
  int big_step = 0, small_step = 0;
  int max_big = 0, max_small = 0;

  int64_t small_origin = 0;
  // Every axis at least doubles a count that is below 2^31, and no two repeated axes are adjacent.
  OuterAxes<31> outer;
  OuterAxes<16> repeated;

  JB_INLINE Tile tile(uint32_t number) const {
    const bool cut_repeats = cut_kind == AxisKind::kRepeated;
    const uint32_t slice = cut_repeats ? 0 : cuts.count.take_digit(number);
    const Offsets at = wide_index ? outer.offsets<int64_t>(number) : outer.offsets<int32_t>(number);
    if (cut_repeats) return {{at.big, max_big}, {small_origin + at.small, max_small}};

    const int64_t start = cuts.start(slice);
    const int steps = cuts.steps(slice);
    const int64_t small_start =
        cut_kind == AxisKind::kReversed ? cuts.length - start - steps : start;
    return {{at.big + start * big_step, steps * big_step},
            {small_origin + at.small + small_start * small_step, steps * small_step}};
  }

  // Where the cut axis is repeated, its slices are copies too, and some are a step shorter.
  JB_INLINE Stretch copy(const Tile& tile, uint32_t number) const {
    Stretch copy = tile.big;
    if (cut_kind == AxisKind::kRepeated) {
      const uint32_t slice = cuts.count.take_digit(number);
      copy = {copy.start + cuts.start(slice) * big_step, cuts.steps(slice) * big_step};
    }
    copy.start +=
        wide_index ? repeated.offsets<int64_t>(number).big : repeated.offsets<int32_t>(number).big;
    return copy;
  }
};

struct TiledAxes {
  Tiling tiling;
  // The axes of the largest tile, innermost first, without unit axes.
  std::vector<Axis> inner;
};

// Makes tiles of at most `max_elements` of the big array, which must not be empty.
TiledAxes make_tiling(std::span<const Axis> merged, int max_elements, bool wide_index);

// Splits the copies of each tile into groups, one for each block.
struct CopyGroups {
  Divider count;
  uint32_t size = 0;

  CopyGroups() = default;
  CopyGroups(uint32_t num_copies, int64_t wanted)
      : size(static_cast<uint32_t>(ceil_div<int64_t>(num_copies, most(wanted, 1)))) {
    count = Divider(ceil_div(num_copies, size));
  }
};

}  // namespace baracuda
