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
  static constexpr int kTileBits = 12, kMaxFeatures = 4;
  static constexpr int words_for(int features) { return features == 1 ? 2 : 4; }

  // [rows, length, 2] for one feature, and otherwise [rows, length, 4]. The last word is the id,
  // unless a feature needs it.
  uint32_t* words;
  uint16_t* ids;  // [rows, length], in that case
};

struct BinsPlan {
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

  int table_segments;
  int chunk_length;
  Divider chunks_per_row;
  // [rows, chunks_per_row, bins()]
  std::byte* tables;

  JB_INLINE int bins() const { return table_segments * features; }
  int64_t num_chunks() const { return rows * chunks_per_row.divisor; }

  // In its row's tables. A bucket has room for one, and another for each multiple of the chunks'
  // length among its places in the sorted row. So no other bucket's chunks have to be counted.
  JB_INLINE int first_table(uint32_t row, int bucket) const {
    return bucket + buckets.chunk_length.divide(buckets.start(row, bucket));
  }

  // Cuts each row into chunks of up to so many slices, and gives them their tables.
  void cut(int64_t slices, int64_t table_bytes, Workspace& workspace);

  // Some consecutive slices of a row, with their ids, and the table of their sums.
  template <class T, class Bin>
  struct Chunk {
    const T* data;
    const int32_t* ids;
    int length;
    Bin* table;
  };

  template <class T, class Bin = T>
  JB_INLINE Chunk<T, Bin> chunk(uint32_t number) const {
    uint32_t row = number;
    const int column = chunks_per_row.take_digit(row) * chunk_length;
    const int64_t first = int64_t{row} * length + column;
    return {reinterpret_cast<const T*>(data) + first * features,
            ids + (shared_ids ? column : first), least(chunk_length, length - column),
            reinterpret_cast<Bin*>(tables) + int64_t{number} * bins()};
  }

  // Integers of either sign are added as unsigned ones, which wrap.
  template <class Visit>
  void visit_term(Visit&& visit) const {
    if (width_of(dtype) == 4) return is_float(dtype) ? visit(float{}) : visit(uint32_t{});
    is_float(dtype) ? visit(double{}) : visit(uint64_t{});
  }
};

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
