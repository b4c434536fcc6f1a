// unique_consecutive, and `unique` of short rows, on CUDA, in one pass over the keys.
//
// A block finds the heads of a tile's runs and lists them in shared memory. Neighbouring threads
// then write neighbouring slots, so the stores are coalesced however the runs fall.

#include "cuda/destination.cuh"
#include "cuda/look_back.cuh"
#include "cuda/run_heads.cuh"
#include "ops/sort/cuda/row_sorter.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kEncodeThreads;

// The results from one slot on.
template <class Key>
struct SlotWriter {
  Key* values;
  int32_t *counts, *index;

  JB_DEVICE SlotWriter(const EncodePlan& plan, int64_t first)
      : values(reinterpret_cast<Key*>(plan.values) + first),
        counts(plan.counts + first),
        index(plan.index + (plan.index ? first : 0)) {}
};

template <class Key>
JB_DEVICE void pad(const EncodePlan& plan, int64_t row, Slots slots) {
  const int count = slots.end - slots.begin;
  if (count == 0) return;
  const SlotWriter<Key> out(plan, row * plan.size + slots.begin);
  fill_span<kThreads>(out.values, count, load<Key>(plan.fill.of_row(row)));
  fill_span<kThreads>(out.counts, count, 0);
  if (plan.index) fill_span<kThreads>(out.index, count, plan.length);
}

template <class Key>
JB_DEVICE void prefetch_tile(const EncodePlan& plan, uint32_t tile) {
  const Link link = plan.link(tile);
  prefetch_span(plan.keys + link.start * sizeof(Key), link.elements * sizeof(Key));
  if (plan.where) prefetch_span(plan.where + link.start, link.elements);
}

template <class Key, bool kMasked>
__global__ void __launch_bounds__(kThreads, kMasked ? 5 : 6)
    encode_chained_tiles(const __grid_constant__ EncodePlan plan) {
  __shared__ Progress own, earlier;
  if (blockIdx.x >= plan.num_tiles) {
    uint32_t row = blockIdx.x - plan.num_tiles;
    const uint32_t padder = plan.padders_per_row.take_digit(row);
    return pad<Key>(plan, row, plan.padding_beyond_length(padder));
  }
  // Some block that starts about now gets this ticket.
  if (thread_index() == kWarpSize) prefetch_tile<Key>(plan, blockIdx.x);
  const uint32_t tile = plan.workspace ? take_ticket(plan.workspace) : blockIdx.x;
  const auto [row, predecessors, column, elements, start] = plan.link(tile);
  const bool ends_row = column + elements == plan.length;
  const auto announce = [&](bool is_complete, Progress progress) {
    if (ends_row) return;
    const auto state = is_complete ? TileStatus::kOfRowSoFar : TileStatus::kOfTile;
    publish(plan.workspace + 1 + tile, state, progress);
  };

  const RunHeads<Key, kMasked> heads(plan, start, column, elements, [](int) {});
  const bool starts_row = column == 0;
  heads.with_progress([&](Progress progress) { announce(starts_row, own = progress); });
  heads.list(0, plan.round_heads);
  if (thread_index() < kWarpSize) {
    const Progress found =
        starts_row ? Progress{0, 0} : look_back(plan.workspace + 1 + tile, predecessors);
    if (thread_index() == 0) earlier = found;
  }
  __syncthreads();

  // A run that is open at the end of a tile gets its count from the tile in which it ends.
  const Progress before = earlier;
  const SlotWriter<Key> out(plan, int64_t{row} * plan.size + before.runs);
  if (thread_index() == 0) {
    if (!starts_row) announce(true, before.then(own));
    if (ends_row) plan.num_runs[row] = before.runs + own.runs;
    if ((own.runs > 0 || ends_row) && 0 < before.runs && before.runs <= plan.size) {
      out.counts[-1] = before.tail + heads.passed(0);
    }
  }
  const int kept = least(heads.count(), plan.size - before.runs);
  const int closed = heads.count() - !ends_row;
  const int first = (thread_index() - warp_skew(out.counts)) & (kThreads - 1);
  for (int round = 0; round < kept; round += plan.round_heads) {
    if (round > 0) {
      __syncthreads();
      heads.list(round, round + plan.round_heads);
      __syncthreads();
    }
    JB_NO_UNROLL
    for (int i = first; i < least(kept - round, plan.round_heads); i += kThreads) {
      const int position = heads.position(i), length = heads.length(i), rank = round + i;
      out.values[rank] = heads.key(position);
      if (rank < closed) out.counts[rank] = length;
      if (plan.index) out.index[rank] = column + (position - heads.begin());
    }
  }
  pad<Key>(plan, row, plan.padding_of_tile(column, elements, before.runs, heads.count()));

  if (!plan.inverse) return;
  int32_t* inverse = plan.inverse + start;
  heads.for_each_element(
      [&](int i, int rank) { inverse[i] = least(before.runs + rank, plan.size); },
      [&](int i) { inverse[i] = plan.size; });
}

template <class Key, bool kMasked, bool kSorts = false>
__global__ void __launch_bounds__(kThreads, kSorts ? 4 : 5)
    encode_packed_rows(const __grid_constant__ EncodePlan plan) {
  __shared__ uint16_t row_ranks[kMaxRowsPerTile + 1];

  const int64_t first_row = int64_t{blockIdx.x} * plan.rows_per_tile;
  const int rows = static_cast<int>(least(plan.rows - first_row, plan.rows_per_tile));
  const auto sort = [&]([[maybe_unused]] int begin) {
    if constexpr (kSorts) RowSorter<Key>::sort(plan, first_row, rows, begin);
  };
  const RunHeads<Key, kMasked> heads(plan, first_row * plan.length, 0, rows * plan.length, sort);
  heads.with_row_ranks(plan, [&](int row, int rank) { row_ranks[row] = rank; });
  if (thread_index() == 0) row_ranks[rows] = heads.count();

  const SlotWriter<Key> out(plan, first_row * plan.size);
  const Key* fills = reinterpret_cast<const Key*>(plan.fill.of_row(first_row));
  const Key first_fill = fills[0];
  // Each round writes the slots up to that of the next round's first head, padding included.
  for (int round = 0, slot = thread_index();; round += plan.round_heads) {
    const int next_round = round + plan.round_heads;
    heads.list(round, next_round);
    __syncthreads();
    int end = rows * plan.size;
    if (next_round < heads.count()) {
      const int row = plan.by_length.divide(heads.position(plan.round_heads) - heads.begin());
      end = row * plan.size + least(next_round - row_ranks[row], plan.size);
    }
#pragma unroll 4
    for (; slot < end; slot += kThreads) {
      uint32_t row = slot;
      const int column = plan.by_size.take_digit(row);
      const int rank = row_ranks[row] + column, i = rank - round;
      Key value = plan.fill.row_stride ? fills[row] : first_fill;
      int count = 0, position = 0;
      if (rank < row_ranks[row + 1]) {
        position = heads.position(i);
        count = heads.length(i);
        value = heads.key(position);
      }
      out.values[slot] = value;
      out.counts[slot] = count;
      if (plan.index) {
        out.index[slot] = count ? position - heads.begin() - row * plan.length : plan.length;
      }
    }
    if (next_round >= heads.count()) break;
    __syncthreads();
  }
  for (int row = thread_index(); row < rows; row += kThreads) {
    plan.num_runs[first_row + row] = row_ranks[row + 1] - row_ranks[row];
  }

  if (!plan.inverse) return;
  int32_t* inverse = plan.inverse + first_row * plan.length;
  heads.for_each_element(
      [&](int i, int rank) {
        inverse[i] = least(rank - row_ranks[plan.by_length.divide(i)], plan.size);
      },
      [&](int i) { inverse[i] = plan.size; });
}

}  // namespace

void run(const EncodePlan& plan, cudaStream_t stream) {
  if (plan.workspace) check(cudaMemsetAsync(plan.workspace, 0, plan.workspace_bytes(), stream));
  visit_width<8>(plan.fill.width, [&]<class Key>(Key) {
    visit_flag(plan.where != nullptr, [&]<bool kMasked>(std::bool_constant<kMasked>) {
      launch<kThreads>(plan.sorts               ? encode_packed_rows<Key, false, true>
                       : plan.rows_per_tile > 0 ? encode_packed_rows<Key, kMasked>
                                                : encode_chained_tiles<Key, kMasked>,
                       int64_t{plan.num_tiles} + plan.num_padders,
                       RunHeads<Key, kMasked>::shared_bytes(plan), stream, plan);
    });
  });
}

}  // namespace baracuda::cuda
