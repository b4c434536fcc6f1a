// What the plans of the reduction, the scan and the softmax have in common: each reads expanded
// rows, and combines the terms of a segment feature by feature.

#pragma once

#include "ops/segments/partition.h"
#include "ops/segments/reductions.h"

namespace baracuda {

// The states that a CPU task keeps on its stack.
inline constexpr int kCpuPartFeatures = 1024;

struct SlicesPlan {
  Partition partition;
  // A complex number is two elements.
  DType dtype;
  int width;
  int64_t features;
  const std::byte* source;
  // The second operand of a reducer that takes pairs. It has the first's type.
  const std::byte* second_source;
  int operands;
  int64_t source_bytes;
  std::byte* result;
  // The size of the reducer's state.
  int state_bytes;

  // A block takes one part of the features, with `lanes` threads side by side.
  int lanes;
  Divider by_lanes, by_groups, num_parts;
  uint32_t num_blocks;
  // The bytes from slot to slot in a piece that is staged in shared memory.
  int stage_pitch;

  // Sets what follows from the arrays. `x` is the first operand.
  void describe_arrays(const Expansion& expansion, const Array& x, const Array& out) {
    partition = expansion.partition;
    dtype = real_part_of(x.dtype);
    width = width_of(dtype);
    features = expansion.features * (is_complex(x.dtype) ? 2 : 1);
    source = second_source = x.data;
    operands = 1;
    source_bytes = x.bytes();
    result = out.data;
  }

  void count_blocks() {
    num_blocks = check_block_count(partition.num_portions * num_parts.divisor);
  }

  // The boundaries between the pieces of each row, numbered through all rows.
  JB_INLINE int64_t num_boundaries() const { return partition.rows * (partition.num_pieces - 1); }
  JB_INLINE int64_t boundary_after(const Portion& portion) const {
    return portion.row * (partition.num_pieces - 1) + portion.piece;
  }
};

}  // namespace baracuda
