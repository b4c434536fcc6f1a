// What the tunings of the CUDA kernels on segments share. Their constants were tuned on an H100 and
// an H200, against the tables and the sweep of `python -m benchmarks`.
//
// The kernels that stage a piece are bound by instructions. A block's set-up costs as much as a few
// thousand terms, so pieces are as large as lets five or six blocks share a multiprocessor.

#pragma once

#include "ops/segments/slices.h"

namespace baracuda {

// One long segment makes the counts seem larger than most are, and shorter chunks would then be
// many.
inline constexpr int64_t kMinChunkSegments = 896;
// The most shared memory for a piece's terms.
inline constexpr int64_t kMaxStagedBytes = 52 * 1024;
// A chunk has up to so many segments even if a block's states of them are more than it wants.
inline constexpr int64_t kFewestKeptSegments = 16;

// The part of a piece that is left for a chunk's counts being larger than the mean.
inline constexpr double kSlack = 0.125;

// Cuts a partition. Where a row has several chunks, most of them are made to nearly fill whole
// pieces. A single chunk needs no table, which is worth scanning it again for each of a few pieces.
void cut(Partition& partition, int64_t min_segments, int64_t max_segments, int64_t max_slots,
         double slack = kSlack);

// Lets each block walk a row, where that is faster than a table of the chunks.
void consider_walking_rows(Partition& partition, int64_t slice_bytes);

// How a plan that reads slices may be cut, given the workspace.
class Room {
 public:
  // Each boundary between pieces takes `boundary_bytes` of the workspace. If a block
  // `keeps_states` for its chunk's segments, the chunks may be short and their table long.
  Room(const SlicesPlan& plan, const Workspace& workspace, int64_t boundary_bytes,
       bool keeps_states = false);

  // The shortest pieces whose boundaries fit in the workspace.
  int64_t min_slots() const { return min_slots_; }

  // The widest part of which a piece fits in shared memory, with so many bytes for an element.
  int64_t max_staged_lanes(int64_t element_bytes) const;

  // Cuts the partition into pieces of about `slots`, and chunks of at most `max_segments`.
  void cut(SlicesPlan& plan, int64_t slots, int64_t max_slots,
           int64_t max_segments = kMaxChunkSegments) const;

 private:
  int64_t workspace_bytes_, min_slots_;
  int operands_;
};

// Sets the features of a block, with `vector_size` for each lane.
void set_lanes(SlicesPlan& plan, int64_t lanes, int vector_size = 1);

// The same for a staged piece, with its pitch.
void set_staged_lanes(SlicesPlan& plan, int64_t lanes);

}  // namespace baracuda
