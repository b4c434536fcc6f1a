// A *partition* divides work on segments evenly among blocks, whatever the counts are.
//
// Each count stands for a *segment* of that many slots. A *compact* row has a slice for each
// segment, and an *expanded* row one for each of its `size` slots. The counts are cut into
// *chunks*, and each chunk's slots into *pieces*. A block's *portion* is one piece with its chunk's
// counts, so neither a long segment nor a long stretch of zero counts can overload it.
//
//   counts   | 2 0 7       | 1 0 2 |      two chunks
//   slots    | aacc cccc c | dff.  |      pieces of four; `.` is padding
//
// How many pieces a chunk has depends on the counts, but the blocks are launched without them. So
// a chunk gets one block, or *step*, and one more for each multiple of the piece's length that its
// slots pass. That is enough, leaves at most one idle, and adds up to a number that the shapes
// give. To find its chunk, a block searches a table of where each starts. Rows whose counts fit in
// one chunk need no table, and short ones share a block.
//
// Some operations also take the segments' *starts*, which leave *gaps*. A gap is padding, and goes
// with the segment before it. A chunk then starts where its first segment does, except for a row's
// first chunk.

#pragma once

#include "base/call.h"

namespace baracuda {

// The CUDA blocks of all the operations, and what one can hold.
inline constexpr int kPortionThreads = 128;
inline constexpr int kMaxChunkSegments = 4096;
inline constexpr int kMaxPieceSlots = 32 * 1024;
inline constexpr int kMaxPortionRows = 512;

// An operand of counts or starts, of any integer dtype.
struct Integers {
  const std::byte* data;
  int width;
  bool is_signed;
  // Whether one row serves the whole batch.
  bool shared;

  // Requires the shape `[length]` or `[*batch, length]`.
  static Integers check(std::string_view name, const Array& array, Shape batch, int64_t length);

  JB_INLINE bool is_given() const { return width > 0; }

  // Limits a value to the range from 0 to `size`.
  template <class Unsigned>
  JB_INLINE uint32_t clamp(Unsigned count, uint32_t size) const {
    using Wide = std::conditional_t<sizeof(Unsigned) == 8, uint64_t, uint32_t>;
    if (is_signed && static_cast<std::make_signed_t<Unsigned>>(count) < 0) return 0;
    return static_cast<uint32_t>(least<Wide>(count, size));
  }
};

// A chunk of a row's counts, and the slots from its start to the next one's. The last includes the
// padding.
struct Chunk {
  int number;
  int start, end;
};

// Takes a chunk's start and its *reach* to the next chunk's start. The reach is the sum of its
// counts or, where there are starts, the largest of them up to the next chunk's first. Both are
// below 2^31, and the operation is associative.
struct Advance {
  uint32_t size;
  bool by_starts;

  JB_INLINE uint32_t operator()(uint32_t a, uint32_t b) const {
    return by_starts ? most(a, b) : least(a + b, size);
  }
};

// What one block does. With several rows, it has all of their segments and slots.
struct Portion {
  int64_t row;
  int rows;
  int first_segment;
  int segments;  // In each row.
  Chunk chunk;
  // Numbers the boundary to the chunk's next step, if there is one, within the row.
  int piece;
  // The block's slots in each row. They may be none.
  int begin, end;

  JB_INLINE int slices() const { return rows * segments; }
  JB_INLINE int slots() const { return rows * (end - begin); }
  // Whether several other blocks read the same counts.
  JB_INLINE bool has_large_chunk() const { return (chunk.end - chunk.start) / 4 > end - begin; }
  JB_INLINE bool is_idle() const { return begin == end && begin > chunk.start; }
};

struct Partition {
  int64_t rows;
  int segments, size;
  // Where the starts are given, they have the shape of the counts.
  Integers counts, starts;

  int rows_per_block;
  int chunk_segments, num_chunks;
  int piece_slots, num_pieces;
  Divider by_segments, by_piece_slots;
  // Blocks for each row, or for each group of rows.
  Divider num_steps;
  // Whether one block takes all the steps of a row in turn, and needs no table.
  bool walks_rows;
  int64_t num_portions;
  // [table_rows(), num_chunks], if there are several chunks.
  int32_t* chunk_table;

  JB_INLINE int64_t table_rows() const {
    return num_chunks == 1 || walks_rows ? 0 : counts.shared ? 1 : rows;
  }
  JB_INLINE int64_t first_count(int64_t row) const { return counts.shared ? 0 : row * segments; }
  JB_INLINE int32_t* table_of(int64_t row) const {
    return chunk_table + (counts.shared ? 0 : row * num_chunks);
  }

  JB_INLINE Advance advance() const { return {uint32_t(size), starts.is_given()}; }

  // The end of a row belongs to the last piece.
  JB_INLINE int piece_of(int slot) const {
    return least<int>(by_piece_slots.divide(slot), num_pieces - 1);
  }

  // The first step of a chunk. A step belongs to the last chunk whose first step is not after it.
  JB_INLINE uint32_t first_step(int chunk, int start) const { return chunk + piece_of(start); }

  JB_INLINE Chunk chunk(const int32_t* table, int number) const {
    return {number, number > 0 ? table[number] : 0,
            number + 1 < num_chunks ? table[number + 1] : size};
  }

  JB_INLINE Portion portion(int64_t row, uint32_t step, Chunk chunk) const {
    Portion portion;
    portion.row = row;
    portion.rows = static_cast<int>(least<int64_t>(rows_per_block, rows - row));
    portion.first_segment = chunk.number * chunk_segments;
    portion.segments = least(chunk_segments, segments - portion.first_segment);
    portion.piece = static_cast<int>(step) - chunk.number;
    portion.chunk = chunk;
    const int skipped = (portion.piece - piece_of(chunk.start)) * piece_slots;
    portion.begin = chunk.start + least(skipped, chunk.end - chunk.start);
    portion.end = portion.begin + least(piece_slots, chunk.end - portion.begin);
    return portion;
  }

  // The most slices and slots in a portion, and the most segments and gaps that have any slot.
  JB_INLINE int max_slices() const { return rows_per_block * least(segments, chunk_segments); }
  JB_INLINE int max_slots() const { return rows_per_block * piece_slots; }
  JB_INLINE int max_fragments() const {
    return least(max_slices() * fragments_per_segment() + rows_per_block, max_slots());
  }
  JB_INLINE int fragments_per_segment() const { return starts.is_given() ? 2 : 1; }

  int64_t table_bytes() const { return table_rows() * num_chunks * int64_t{sizeof(int32_t)}; }

  // These set the chunks, then the pieces. Neither is larger than asked.
  void cut_counts(int64_t max_segments);
  void cut_slots(int64_t max_slots, int64_t max_rows);
};

// What the operations' arrays have in common.
struct Expansion {
  Partition partition;
  Shape batch;
  // The elements in a slice.
  int64_t features;
};

// Checks that `expanded` is [*B, size, *F], where F has `feature_rank` axes, and that `counts` and
// any `starts` are both [*B, R] or both [R].
Expansion check_segments(const Array& expanded, int64_t feature_rank, const Array& counts,
                         const Array* starts = nullptr);

// The same, and that `compact` is [*B, R, *F]. The attribute `features` is the rank of F.
Expansion check_expansion(const Call& call, const Array& compact, const Array& expanded,
                          const Array& counts, const Array* starts = nullptr);

}  // namespace baracuda
