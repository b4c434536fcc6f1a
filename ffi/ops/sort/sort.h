// Plans `unique`: each row is sorted, and then encoded. A sorting network takes short rows of
// single keys, and a radix sort the rest.

#pragma once

#include "base/tiled_encoding.h"
#include "ops/sort/census.h"
#include "ops/sort/radix.h"

namespace baracuda {

// The rows that the network sorts: their ordinals, of four or eight bytes each, and their slots.
inline constexpr int kMaxSortedBytes = 16 * 1024;
inline constexpr int kMaxSortedLength = kMaxSortedBytes / 4;
inline constexpr int kMaxSortedSize = 16 * 1024;

// The rows that the CPU sorts by insertion, whose time grows with the square of this.
inline constexpr int kMaxInsertedLength = 8;

constexpr int ordinal_bytes(int key_bytes) { return most(key_bytes, 4); }

struct SortPlan : TiledEncoding {
  enum class Kernel {
    kNone,
    kPackedRows,
    kHashedRows,
    kPackedByDigits,
    kByDigit,
    kEachRow,
    kShortRows,
    kRankedRows,
    kEachRowByDigits,
    kLongRows
  };
  static constexpr std::string_view kKernelNames[] = {"none",
                                                      "sort_packed_rows",
                                                      "hash_packed_rows",
                                                      "sort_packed_by_digits",
                                                      "scatter_by_digit",
                                                      "sort_each_row",
                                                      "sort_short_rows",
                                                      "rank_short_rows",
                                                      "sort_each_row_by_digits",
                                                      "sort_long_rows"};

  Kernel kernel;
  // Whether `where` is given, and `index` and `inverse` wanted. Under `explain` all three are null.
  bool is_masked, needs_index, needs_inverse;

  // The network sorts 2^`levels` keys, to which a row is filled up.
  int levels;

  // For long rows on CUDA, whose sorted keys are then encoded as chains.
  Passes passes;
  Windows windows;
  Census census;
  // All that has to start as zeros.
  Workspace::Span cleared;
  // On the CPU, a row is sorted in so many words: on the stack, or if it is long in `scratch`.
  int64_t scratch_words;
  uint64_t* scratch;

  bool needs_places() const { return needs_index || needs_inverse; }

  bool fits_network() const {
    return parts == 1 && length <= kMaxSortedBytes / ordinal_bytes(key_bytes()) &&
           size <= kMaxSortedSize;
  }

  SortKeys sort_keys() const {
    return {keys, rows, length, parts, key_bytes(), key_order(), where, false, 0, census.verdict()};
  }
};

// These take the arrays and attributes of `check_encoding`, the second with parts.
Planned<SortPlan> plan_unique(const Call& call);
Planned<SortPlan> plan_unique_parts(const Call& call);

// These choose the kernel and take its workspace, for a batch that has rows and keys in them.
void tune_for_cpu(Planned<SortPlan>& planned, Workspace& workspace);
void tune_for_cuda(Planned<SortPlan>& planned, Workspace& workspace, const Device& device);

namespace cpu {
void run(const SortPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const SortPlan& plan, const Stream& stream);
}

}  // namespace baracuda
