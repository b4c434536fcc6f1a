// Encodes a *packed* tile: several whole rows, which need nothing from any other block.
//
// The tile's slots are contiguous in the results, so neighbouring threads write neighbouring slots,
// padding included, and the stores are coalesced however the runs fall. Slot `c` of a row holds the
// head whose rank is `c` more than that of the row's first head, if the row has so many.

#pragma once

#include "cuda/run_heads.cuh"
#include "cuda/slot_writer.cuh"

namespace baracuda::cuda {

// Once the block's rows are staged, `reorder(first_row, rows, first position)` may change them.
template <class Key, bool kMasked, class Reorder>
JB_DEVICE void encode_packed_tile(const Encoding& encoding, int rows_per_tile, int heads_per_round,
                                  Reorder reorder) {
  constexpr int kThreads = kKeyTileThreads;
  __shared__ uint16_t row_ranks[kMaxRowsPerTile + 1];

  const int64_t first_row = int64_t{blockIdx.x} * rows_per_tile;
  const int rows = static_cast<int>(least(encoding.rows - first_row, rows_per_tile));
  const RunHeads<Key, kMasked> heads(encoding, first_row * encoding.length, 0,
                                     rows * encoding.length,
                                     [&](int begin) { reorder(first_row, rows, begin); });
  heads.with_row_ranks(encoding, [&](int row, int rank) { row_ranks[row] = rank; });
  if (thread_index() == 0) row_ranks[rows] = heads.count();

  const SlotWriter<Key> out(encoding, first_row * encoding.size);
  const Key* fills = reinterpret_cast<const Key*>(encoding.fill.of_row(first_row));
  const Key first_fill = padding_of<Key>(encoding, first_row);
  // Each round writes the slots up to that of the next round's first head, padding included.
  for (int round = 0, slot = thread_index();; round += heads_per_round) {
    const int next_round = round + heads_per_round;
    heads.list(round, next_round);
    __syncthreads();
    int end = rows * encoding.size;
    if (next_round < heads.count()) {
      const int row = encoding.by_length.divide(heads.position(heads_per_round) - heads.begin());
      end = row * encoding.size + least(next_round - row_ranks[row], encoding.size);
    }
#pragma unroll 4
    for (; slot < end; slot += kThreads) {
      uint32_t row = slot;
      const int column = encoding.by_size.take_digit(row);
      const int rank = row_ranks[row] + column, i = rank - round;
      Key value = encoding.fill.row_stride ? fills[row] : first_fill;
      int count = 0, position = 0;
      if (rank < row_ranks[row + 1]) {
        position = heads.position(i);
        count = heads.length(i);
        value = heads.key(position);
      }
      out.values[slot] = value;
      out.counts[slot] = count;
      if (encoding.index) {
        out.index[slot] =
            count ? position - heads.begin() - row * encoding.length : encoding.length;
      }
    }
    if (next_round >= heads.count()) break;
    __syncthreads();
  }
  for (int row = thread_index(); row < rows; row += kThreads) {
    encoding.num_runs[first_row + row] = row_ranks[row + 1] - row_ranks[row];
  }

  if (!encoding.inverse) return;
  int32_t* inverse = encoding.inverse + first_row * encoding.length;
  heads.for_each_element(
      [&](int i, int rank) {
        inverse[i] = least(rank - row_ranks[encoding.by_length.divide(i)], encoding.size);
      },
      [&](int i) { inverse[i] = encoding.size; });
}

}  // namespace baracuda::cuda
