// Plans `unique` of short rows: each is sorted where it fits in fast memory, and then encoded.

#pragma once

#include "base/encoding.h"

namespace baracuda {

// The rows that are sorted: their ordinals, of four or eight bytes each, and their slots. Stored
// programs rely on these limits, which may only grow.
inline constexpr int kMaxSortedBytes = 16 * 1024;
inline constexpr int kMaxSortedLength = kMaxSortedBytes / 4;
inline constexpr int kMaxSortedSize = 16 * 1024;

// The rows that the CPU sorts by insertion, whose time grows with the square of this.
inline constexpr int kMaxInsertedLength = 8;

constexpr int ordinal_bytes(int key_bytes) { return most(key_bytes, 4); }

struct SortPlan : Encoding {
  enum class Kernel { kNone, kPackedRows, kEachRow, kShortRows };
  static constexpr std::string_view kKernelNames[] = {"none", "sort_packed_rows", "sort_each_row",
                                                      "sort_short_rows"};

  Kernel kernel;
  bool is_signed;
  // The network sorts 2^`levels` keys, to which a row is filled up.
  int levels;
  // On CUDA.
  int heads_per_round, rows_per_tile;
};

// Takes the arrays and attributes of `check_encoding`, without `where`, `index` and `inverse`.
Planned<SortPlan> plan_unique(const Call& call);

// These choose the kernel and its tiles, for a batch that has rows.
void tune_for_cpu(Planned<SortPlan>& planned);
void tune_for_cuda(Planned<SortPlan>& planned);

namespace cpu {
void run(const SortPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const SortPlan& plan, const Stream& stream);
}

}  // namespace baracuda
