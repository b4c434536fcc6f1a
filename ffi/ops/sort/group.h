// Plans `group_by`: a sort that knows the range of its keys, and counts them as it goes.

#pragma once

#include "ops/sort/radix.h"
#include "ops/sort/split.h"

namespace baracuda {

// [rows, length], [rows, num_groups] and, unless it is null, [rows, length].
struct Groups {
  int32_t *order, *counts, *inverse;
  int num_groups;
};

struct GroupPlan {
  enum class Kernel {
    kNone,
    kCountedRows,
    kPackedRows,
    kSplit,
    kGatheredBuckets,
    kSplitBuckets,
    kByDigit,
    kEachRow,
    kLongRows
  };
  static constexpr std::string_view kKernelNames[] = {
      "none",          "count_packed_rows", "group_packed_rows", "split_tiles",    "gather_buckets",
      "split_buckets", "scatter_by_digit",  "group_each_row",    "group_long_rows"};

  // Of a tile of short rows that one counting sort takes.
  static constexpr int kMaxCountedBins = 1024;

  Kernel kernel;
  SortKeys keys;
  Groups groups;
  // Under `explain` the inverse is null either way.
  bool needs_inverse;
  // On CUDA.
  Passes passes;
  Windows windows;
  // All of the workspace that has to start as zeros.
  Workspace::Span cleared;
  Split split;
  BucketSplit bucket_split;
  // On the CPU, a row is grouped in so many words: on the stack, or if it is long in `scratch`.
  int64_t scratch_words;
  uint64_t* scratch;
};

// keys -> order, counts[, inverse], workspace, with the attribute `inverse`.
Planned<GroupPlan> plan_group_by(const Call& call);

// These choose the kernel and take its workspace, for a batch that has rows. Those may be empty.
void tune_for_cpu(GroupPlan& plan, Workspace& workspace);
void tune_for_cuda(GroupPlan& plan, Workspace& workspace, const Device& device);

namespace cpu {
void run(const GroupPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const GroupPlan& plan, const Stream& stream);
}

}  // namespace baracuda
