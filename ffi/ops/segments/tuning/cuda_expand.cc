// Cuts repeat_interleave and segment_index, which only write their slots, into blocks for CUDA.

#include "ops/segments/index_segments.h"
#include "ops/segments/repeat_interleave.h"
#include "ops/segments/tuning/cuda.h"

namespace baracuda {
namespace {

// The output of one block. Each block scans a whole chunk of counts, which this much hides.
constexpr int64_t kPieceBytes = 64 * 1024;
// A small result is cut finer, into this many pieces, so that it still fills a GPU.
constexpr int64_t kMinPieces = 512, kMinPieceBytes = 8 * 1024;
// The shared memory for a chunk's counts and its narrow slices, before and after packing.
constexpr int64_t kChunkBytes = 32 * 1024;

int64_t piece_bytes(int64_t result_bytes) {
  return std::clamp(result_bytes / kMinPieces, kMinPieceBytes, kPieceBytes);
}

}  // namespace

void tune_for_cuda(RepeatInterleavePlan& plan) {
  const bool is_narrow = plan.slice_bytes < kVectorBytes;
  using enum RepeatInterleavePlan::Kernel;
  plan.kernel = is_narrow ? kNarrowSlices : kWideSlices;
  const int64_t slots = plan.cut_slices(piece_bytes(plan.result_bytes));
  const int64_t segment_bytes =
      sizeof(int32_t) + (is_narrow ? 2 * plan.slice_bytes : sizeof(uint16_t));
  cut(plan.partition, kMinChunkSegments,
      least<int64_t>(kChunkBytes / segment_bytes, kMaxChunkSegments), least(slots, kMaxPieceSlots));
  consider_walking_rows(plan.partition, plan.slice_bytes);
}

void tune_for_cuda(IndexSegmentsPlan& plan) {
  constexpr int64_t kSlotBytes = 2 * sizeof(int32_t), kSegmentBytes = 3 * sizeof(int32_t);
  Partition& partition = plan.partition;
  cut(partition, kMinChunkSegments, kChunkBytes / kSegmentBytes,
      piece_bytes(partition.rows * partition.size * kSlotBytes) / kSlotBytes);
  consider_walking_rows(partition, kSlotBytes);
}

}  // namespace baracuda
