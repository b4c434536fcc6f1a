// Plans `compress`, its gradient and `true_indices`.
//
// A mask says which slices of a *full* row are *kept*. A *compact* row has those in its `size`
// slots, in order, and then padding. Selecting makes the compact row of the full one, and restoring
// puts its slices back, with zeros between them.
//
// Short rows are *packed*, several whole ones to a tile. A long row is a *chain* of tiles, each of
// which has to know how many slices were kept before it.

#pragma once

#include "base/call.h"

namespace baracuda {

// A CUDA block keeps a bit for each slice of its tile, and numbers them in 16 bits.
inline constexpr int kMaxTileSlices = 32 * 1024;
inline constexpr int kMaxTileRows = 2048;

// The slices of which the CPU makes one list, on the stack.
inline constexpr int kMaxListed = 2048;

struct Selection {
  const uint8_t* where;
  // Whether one row of the mask serves the whole batch.
  bool shared;
  // For `true_indices` there is no source, and a slice is its own place as int32.
  const std::byte* source;
  std::byte* result;
  int64_t rows;
  int length, size;
  int64_t slice_bytes;
  // Of an element.
  int width;

  // A packed tile has whole rows, and one of a chain up to `tile_length` slices.
  int rows_per_tile, tile_length;
  Divider tiles_per_row;
  uint32_t num_tiles;
  // What the tiles of chains tell each other. Null if no row has several.
  uint64_t* workspace;

  // On CUDA, a thread moves `unit` bytes at once. A slice that is too wide for a block is cut into
  // *parts*, each with a chain of its own.
  int unit;
  Divider units_per_part, num_parts;
  Divider by_length, by_size;

  JB_INLINE const uint8_t* mask_of(int64_t row) const {
    return where + (shared ? 0 : row * length);
  }
};

struct SelectPlan : Selection {
  enum class Kernel { kNone, kChainedTiles, kPackedRows, kEachRow };
  static constexpr std::string_view kKernelNames[] = {"none", "select_chained_tiles",
                                                      "select_packed_rows", "select_each_row"};

  Kernel kernel;
  bool gives_places;
  // Unless it `gives_places`, whose padding is the row's length.
  Fill fill;
  int32_t* count;

  // On CUDA: the kept slices that a block lists at once, and the further blocks that pad the slots
  // beyond `length`, `padded_slots` each.
  int list_length, padded_slots;
  Divider padders_per_row;
  uint32_t num_padders;
};

struct RestorePlan : Selection {
  enum class Kernel { kNone, kChainedTiles, kPackedRows, kEachRow };
  static constexpr std::string_view kKernelNames[] = {"none", "restore_chained_tiles",
                                                      "restore_packed_rows", "restore_each_row"};

  Kernel kernel;
};

// x, where, fill_value -> values, count, workspace, with the attribute `features`.
Planned<SelectPlan> plan_compress(const Call& call);

// mask -> index, count, workspace.
Planned<SelectPlan> plan_true_indices(const Call& call);

// cotangent, where -> result, workspace, with the attribute `features`.
Planned<RestorePlan> plan_restore(const Call& call);

// These choose the kernel and its tiles, where there is anything to write. A plan that selects may
// have rows of no slices, no slots or slices of no bytes, and still has to count.
void tune_for_cpu(SelectPlan& plan, Workspace& workspace);
void tune_for_cpu(RestorePlan& plan, Workspace& workspace);
void tune_for_cuda(SelectPlan& plan, Workspace& workspace);
void tune_for_cuda(RestorePlan& plan, Workspace& workspace);

namespace cpu {
void run(const SelectPlan& plan, const Threads& threads);
void run(const RestorePlan& plan, const Threads& threads);
}  // namespace cpu
namespace cuda {
void run(const SelectPlan& plan, const Stream& stream);
void run(const RestorePlan& plan, const Stream& stream);
}  // namespace cuda

}  // namespace baracuda
