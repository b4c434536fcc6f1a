// Finds a block's share of a partition, and which run each of its slots belongs to.

#pragma once

#include "cuda/scan.cuh"

namespace baracuda::cuda {

// Fills the partition's table. A row of up to kThreads chunks gets their totals, which each block
// scans for itself to save a launch. A longer row gets their starts.
void tabulate_chunks(const Partition& partition, cudaStream_t stream);

// The last chunk whose first step is not after `step`, probing with the whole block.
JB_DEVICE int search_chunks(const Partition& partition, const int32_t* starts, uint32_t step) {
  int low = 0, high = partition.num_chunks;
  // Even counts put it near this guess, which saves all the other probes.
  const int guess =
      static_cast<int>(float(step) * float(high) / float(partition.num_steps.divisor));
  int first = most(least(guess - kThreads / 2, high - kThreads), 0), stride = 1;
  while (high - low > 1) {
    const int probe = first + thread_index() * stride;
    const int reached =
        __syncthreads_count(probe < high && partition.first_step(probe, starts[probe]) <= step);
    if (reached > 0) low = first + (reached - 1) * stride;
    if (reached < kThreads) high = least(high, first + reached * stride);
    first = low;
    stride = ceil_div<uint32_t>(high - low, kThreads);
  }
  return low;
}

JB_DEVICE Share find_share(const Partition& partition, uint32_t number) {
  const uint32_t step = partition.num_steps.take_digit(number);
  const int64_t row = int64_t{number} * partition.rows_per_block;
  const int chunks = partition.num_chunks;
  if (chunks == 1) return partition.share(row, step, {0, 0, partition.size});

  const int32_t* table = partition.table_of(row);
  if (chunks > kThreads) {
    return partition.share(row, step,
                           partition.chunk(table, search_chunks(partition, table, step)));
  }
  __shared__ Chunk found;
  const int i = thread_index();
  const AddUpTo add = {static_cast<uint32_t>(partition.size)};
  const uint32_t total = i < chunks - 1 ? table[i] : add.limit;
  const uint32_t start = scan(total, add).before, end = add(start, total);
  if (i < chunks && partition.first_step(i, start) <= step &&
      step < partition.first_step(i + 1, end)) {
    found = {i, static_cast<int>(start), static_cast<int>(end)};
  }
  __syncthreads();
  return partition.share(row, step, found);
}

// A share's slots, row after row, as *segments*: the part of a run or of a row's padding that lies
// in the share, if any does. A segment's *rank* is the number of segments before it.
class SlotMap {
 public:
  // Marks the number of a row, where otherwise there is that of a slice. Both count in the share.
  static constexpr uint32_t kPadding = 0x8000;
  static constexpr int kNoRank = 0xffff;
  // An item is a run or a row's padding.
  static constexpr int kMaxItems = kMaxChunkRuns + kMaxShareRows;

  JB_DEVICE int rank_at(uint32_t slot) const {
    const Word word = words_[slot / 32];
    return word.last_rank + __popc(word.starts << (31 - slot % 32));
  }

  // Bit `i` says whether a segment starts at `slot + 1 + i`.
  JB_DEVICE uint32_t starts_after(uint32_t slot) const {
    const Word* word = words_ + slot / 32;
    return __funnelshift_rc(word[0].starts, word[1].starts, slot % 32 + 1);
  }

  // Builds the map and returns the number of segments. For each item that lies in or touches the
  // share, it first calls `see(item, begin, end)` with its slots in the row, and later
  // `record(item, rank)`. A barrier has to follow.
  template <class See, class Record>
  JB_DEVICE int build(const Partition& partition, const Share& share, See see, Record record) {
    const int num_words = partition.slots_of(share) / 32 + 2;
    for (int i = thread_index(); i < num_words; i += kThreads) words_[i].starts = 0;

    const Items items(partition, share);
    const uint32_t size = partition.size;
    // The slots since the last padding, and in the top bit whether there was one.
    constexpr uint32_t kRestarts = 1u << 31;
    uint32_t own = thread_index() == 0 ? share.chunk_start : 0;
    JB_UNROLL
    for (int k = 0; k < kThreadItems; ++k) {
      own = items.is_padding(k) ? 0 : least(own + items.counts[k], size);
    }
    const auto combine = [size](uint32_t a, uint32_t b) {
      return b & kRestarts ? b : (a & kRestarts) | least((a & ~kRestarts) + b, size);
    };
    uint32_t begin = scan(own | (items.paddings ? kRestarts : 0), combine).before & ~kRestarts;
    const bool misses_share =
        items.number <= 0 ||
        (share.rows == 1 &&
         (begin > static_cast<uint32_t>(share.end) ||
          (!items.paddings && begin + own < static_cast<uint32_t>(share.begin))));
    if (thread_index() == 0) begin = share.chunk_start;

    uint32_t present = 0;
    int some_slot = 0;
    if (!misses_share) {
      items.for_each([&](int k, uint32_t item, int row) {
        const uint32_t end = items.is_padding(k) ? size : least(begin + items.counts[k], size);
        see(item, static_cast<int>(begin), static_cast<int>(end));
        const int first = most<int>(begin, share.begin);
        if (first < least<int>(end, share.end)) {
          some_slot = row * size + first - share.begin;
          atomicOr(&words_[some_slot >> 5].starts, 1u << (some_slot & 31));
          present |= 1u << k;
        }
        begin = items.is_padding(k) ? 0 : end;
      });
    }
    __syncthreads();
    const int segments = count_starts(num_words);
    __syncthreads();

    if (!misses_share) {
      int rank = rank_at(some_slot) + 1 - __popc(present);
      items.for_each([&](int k, uint32_t item, int) {
        if (k < items.number) record(item, present >> k & 1 ? rank++ : kNoRank);
      });
    }
    return segments;
  }

 private:
  static constexpr int kThreadItems = kMaxItems / kThreads;

  // A thread's consecutive items.
  struct Items {
    int number, first_row, first_slice;
    uint32_t paddings = 0;
    uint32_t counts[kThreadItems] = {};

    JB_DEVICE Items(const Partition& partition, const Share& share) {
      const int first = thread_index() * kThreadItems, per_row = share.runs + 1;
      number = least(share.rows * per_row - first, kThreadItems);
      first_row = share.rows > 1 ? partition.by_row_items.divide(first) : 0;
      first_slice = first - first_row;
      if (number <= 0) return;
      const int first_run = first - first_row * per_row;
      for (int k = share.runs - first_run; k < number; k += per_row) paddings |= 1u << k;
      const uint32_t runs = ((1u << number) - 1) & ~paddings;

      const Counts& format = partition.counts;
      visit_width<8>(format.width, [&]<class Count>(Count) {
        const Count* row = reinterpret_cast<const Count*>(format.data) +
                           partition.first_count(share.row) + share.first_run;
        int next = format.shared ? first_run : first_slice;
        Count raw[kThreadItems];
        JB_UNROLL
        for (int k = 0; k < kThreadItems; ++k) {
          raw[k] = runs >> k & 1 ? row[next] : 0;
          next = runs >> k & 1 ? next + 1 : format.shared ? 0 : next;
        }
        JB_UNROLL
        for (int k = 0; k < kThreadItems; ++k) counts[k] = format.clamp(raw[k], partition.size);
      });
    }

    JB_DEVICE bool is_padding(int k) const { return paddings >> k & 1; }

    template <class Visit>
    JB_DEVICE void for_each(Visit visit) const {
      int row = first_row, slice = first_slice;
      JB_UNROLL
      for (int k = 0; k < kThreadItems; ++k) {
        visit(k, is_padding(k) ? kPadding | row : slice, row);
        row += is_padding(k);
        slice += !is_padding(k);
      }
    }
  };

  JB_DEVICE int count_starts(int num_words) {
    const int each = ceil_div<uint32_t>(num_words, kThreads);
    const int first = thread_index() * each, end = least(first + each, num_words);
    uint32_t starts = 0;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) starts += __popc(words_[i].starts);
    const Scanned scanned = scan(starts, Add{});
    int last_rank = static_cast<int>(scanned.before) - 1;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) {
      words_[i].last_rank = last_rank;
      last_rank += __popc(words_[i].starts);
    }
    return scanned.total;
  }

  // A bit for each slot at which a segment starts, and the rank at the slot before them.
  struct alignas(8) Word {
    uint32_t starts;
    int last_rank;
  };
  Word words_[kMaxPieceSlots / 32 + 2];
};

}  // namespace baracuda::cuda
