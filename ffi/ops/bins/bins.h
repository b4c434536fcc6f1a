// Plans the `segment_sum` of narrow slices, without grouping them.
//
// A *table* has a *bin* for each feature of each segment. A row is cut into chunks, each of which
// is added into a table of its own, and those are then added up. So the order of the additions
// follows from the row's shape and its ids, and not from the batch or the threads.

#pragma once

#include "base/buckets.h"

namespace baracuda {

// The slices of sorted tiles on CUDA, each with its id's place in its bucket.
struct Records {
  // Records of more features would outgrow the workspace that a sort may take.
  static constexpr int kTileBits = 12, kMaxFeatures = 4;
  // A record is moved in one access. An odd number of features leaves its last word to the id.
  static constexpr bool holds_id(int features) { return features % 2 == 1; }
  static constexpr int words_for(int features) { return features + holds_id(features); }

  uint32_t* words;  // [rows, length, words_for(features)]
  uint16_t* ids;    // [rows, length], where the records do not hold them
};

// Where a chunk's table stands among its *peers*, the consecutive tables of its bucket. It has none
// if it does not have to be added up.
struct BucketTable {
  int bucket, earlier, peers;
};

// On CUDA, how a block takes a chunk that has no buckets. It has a thread for each part of some
// consecutive slices, its *step*, and loads a *round* of steps at a time. A row's chunks take its
// rounds in turn, so that together they read it from end to end.
struct Rounds {
  // For each multiprocessor. More would only leave more tables to add up.
  static constexpr int kBlocks = 3;

  // The floats of a part share the search for their peers, which integers do not need.
  static constexpr int most_features(bool is_float, int width) {
    return is_float ? kVectorBytes / width : 1;
  }

  // Of each slice, and of each bin.
  int parts, copies;
  int step;
  // Whether a part is aligned for one access.
  bool loads_whole_parts;
};

struct BinsPlan {
  // The tables of a block's warps have to fit together on the smallest cards.
  static constexpr int kMaxWarps = 8, kBlockBytes = 96 * 1024;
  // So many blocks of buckets share a multiprocessor.
  static constexpr int kBucketBlocks = 2;

  enum class Kernel { kNone, kChunks, kBuckets };
  static constexpr std::string_view kKernelNames[] = {"none", "sum_into_bins",
                                                      "sum_buckets_into_bins"};

  Kernel kernel;
  // Of four or eight bytes.
  DType dtype;
  const std::byte* data;
  const int32_t* ids;
  bool shared_ids;
  std::byte* result;
  int64_t rows;
  int length, features, num_segments;

  // On CUDA a table has to fit in shared memory. More segments than it holds are cut into buckets
  // of consecutive ones, and each chunk has the records of one bucket.
  Buckets buckets;
  Records records;
  BucketTable* bucket_tables;  // [rows, chunks_per_row]
  Rounds rounds;

  int table_segments;
  // On CUDA, those of a block that have a table.
  int warps;
  // On the CPU, a chunk is so many consecutive slices.
  int chunk_length;
  Divider chunks_per_row;
  // [rows, chunks_per_row, bins()]
  std::byte* tables;

  JB_INLINE int bins() const { return table_segments * features; }
  int64_t num_chunks() const { return rows * chunks_per_row.divisor; }

  // The `chunk` counts through the batch.
  template <class T>
  JB_INLINE T* table_of(int64_t chunk) const {
    return reinterpret_cast<T*>(tables) + chunk * bins();
  }

  template <class T>
  JB_INLINE T* sums_of(int64_t row, int bucket = 0) const {
    return reinterpret_cast<T*>(result) + row * num_segments * features + bucket * bins();
  }

  // Cuts each row into so many chunks, and gives them their tables.
  void cut(int64_t chunks, int64_t table_bytes, Workspace& workspace);

  // Integers of either sign are added as unsigned ones, which wrap.
  template <class Visit>
  void visit_term(Visit&& visit) const {
    if (width_of(dtype) == 4) return is_float(dtype) ? visit(float{}) : visit(uint32_t{});
    is_float(dtype) ? visit(double{}) : visit(uint64_t{});
  }
};

// Calls `visit` with a number of features, from one to `kMax`, as a constant.
template <int kMax, class Visit>
void visit_features(int features, Visit visit) {
  if constexpr (kMax > 1) {
    if (features < kMax) return visit_features<kMax - 1>(features, visit);
  }
  visit(std::integral_constant<int, kMax>{});
}

// data, ids -> sums, workspace, with the attribute `features`. The ids are int32, [*B, N] or [N].
Planned<BinsPlan> plan_segment_sum(const Call& call);

// These choose the chunks. No device has a say, so every card adds in the same order.
void tune_for_cpu(BinsPlan& plan, Workspace& workspace);
void tune_for_cuda(BinsPlan& plan, Workspace& workspace);

namespace cpu {
void run(const BinsPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const BinsPlan& plan, const Stream& stream);
}

}  // namespace baracuda
