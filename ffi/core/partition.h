// Divides the work of repeat_interleave and of its gradient evenly, whatever the counts are.
//
// A *compact* row of `runs` slices expands to `size` slots. The counts are cut into *chunks*, and
// the slots into *pieces*. A block takes what one chunk and one piece have in common, so neither a
// long run nor a long stretch of zero counts can overload it. Those pairs form a staircase, along
// which chunk + piece numbers them. To find its pair, a block searches a table of where each chunk
// starts. Rows whose counts fit in one chunk need no table, and short ones share a block.

#pragma once

#include "core/call.h"

namespace baracuda {

// The counts, of any integer dtype.
struct Counts {
  const std::byte* data;
  int width;
  bool is_signed;
  // Whether one row of counts serves the whole batch.
  bool shared;

  // Limits a count to the range from 0 to `size`.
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

// What one block does. With several rows, it has all of their runs and slots.
struct Share {
  int64_t row;
  int rows;
  int first_run;
  int runs;  // In each row.
  int piece;
  // The slot at which `first_run` starts.
  int chunk_start;
  // The block's slots in each row. They may be none.
  int begin, end;
};

struct Partition {
  int64_t rows;
  int runs, size;
  Counts counts;

  int rows_per_block;
  int chunk_runs, num_chunks;
  int piece_slots, num_pieces;
  // A row has an item for each run, and one for its padding.
  Divider by_row_items, by_piece_slots;
  // Blocks for each row, or for each group of rows.
  Divider num_steps;
  int64_t num_shares;
  // [table_rows(), num_chunks], if there are several chunks.
  int32_t* chunk_table;

  JB_INLINE int64_t table_rows() const { return num_chunks == 1 ? 0 : counts.shared ? 1 : rows; }
  JB_INLINE int64_t first_count(int64_t row) const { return counts.shared ? 0 : row * runs; }
  JB_INLINE int32_t* table_of(int64_t row) const {
    return chunk_table + (counts.shared ? 0 : row * num_chunks);
  }

  // The end of a row belongs to the last piece.
  JB_INLINE int piece_of(int slot) const {
    return least<int>(by_piece_slots.divide(slot), num_pieces - 1);
  }

  // The first step of a chunk. A step belongs to the last chunk whose first step is not after it.
  JB_INLINE uint32_t first_step(int chunk, int start) const { return chunk + piece_of(start); }

  JB_INLINE Chunk chunk(const int32_t* starts, int number) const {
    return {number, number > 0 ? starts[number] : 0,
            number + 1 < num_chunks ? starts[number + 1] : size};
  }

  JB_INLINE Share share(int64_t row, uint32_t step, Chunk chunk) const {
    Share share;
    share.row = row;
    share.rows = static_cast<int>(least<int64_t>(rows_per_block, rows - row));
    share.first_run = chunk.number * chunk_runs;
    share.runs = least(chunk_runs, runs - share.first_run);
    share.piece = static_cast<int>(step) - chunk.number;
    share.chunk_start = chunk.start;
    const int piece_start = share.piece * piece_slots;
    share.begin = most(piece_start, chunk.start);
    share.end = piece_start + least(piece_slots, chunk.end - piece_start);
    return share;
  }

  JB_INLINE int slots_of(const Share& share) const {
    return share.rows * (share.end - share.begin);
  }

  // The most slots in a share, and the most runs and paddings that have any of them.
  int max_slots() const { return rows_per_block * piece_slots; }
  int max_segments() const {
    return least(rows_per_block * (least(runs, chunk_runs) + 1), max_slots());
  }

  int64_t table_bytes() const { return table_rows() * num_chunks * int64_t{sizeof(int32_t)}; }

  // These set the chunks, then the pieces. Pieces are made equal, and no larger than asked.
  void cut_counts(int64_t max_runs);
  void cut_slots(int64_t max_slots, int64_t max_rows);
};

// What the two operations' arrays have in common.
struct Expansion {
  Partition partition;
  Shape batch;
  // The elements in a slice.
  int64_t features;
};

// Checks that `compact` is [*B, R, *F], `expanded` [*B, size, *F] and `counts` [*B, R] or [R],
// where the attribute `features` is the rank of F.
Expansion check_expansion(const Call& call, const Array& compact, const Array& expanded,
                          const Array& counts);

}  // namespace baracuda
