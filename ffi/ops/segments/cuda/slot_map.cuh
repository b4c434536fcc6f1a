// Works out, from a portion's counts, which segment each of its slots belongs to.
//
// The portion's slots fall into *fragments*: one for each segment that has slots here, and one for
// each row's padding. The map has a bit for each slot, which is set where a fragment starts. A
// fragment's *rank* is the number of fragments before it. Slots and slices are numbered from the
// portion's start, row after row.
//
//   counts   3  0  1  2                  and two slots of padding
//   slots    a  a  a  c  d  d  .  .
//   starts   1  0  0  1  1  0  1  0
//   rank     0  0  0  1  2  2  3  3      the set bits up to a slot, less one
//
// Each word of 32 bits is stored with the rank before it, so a slot's rank is one load and a
// popcount.

#pragma once

#include "cuda/scan.cuh"
#include "cuda/staging.cuh"
#include "ops/segments/partition.h"

namespace baracuda::cuda {

class SlotMap {
  static constexpr int kThreads = kPortionThreads;

 public:
  // Stands for the slot of a segment or a padding that has none in the portion.
  static constexpr int kNone = -1;

  // The segment that holds the slot just before an end of the portion, with its slots in the row.
  struct Edge {
    int slice, begin, end;
  };

  // The map takes the front of the dynamic shared memory.
  JB_INLINE static int shared_bytes(const Partition& partition) {
    return word_bytes(partition) + stage_bytes(partition.max_slices() * sizeof(int32_t));
  }

  // Starts loading the counts. `finish_spans` has to come before `build`.
  JB_DEVICE SlotMap(const Partition& partition, const Portion& portion)
      : partition_(partition), portion_(portion) {
    const Counts& format = partition.counts;
    const int64_t first = partition.first_count(portion.row) + portion.first_segment;
    const bool repeats = format.shared && portion.rows > 1;
    std::byte* stage = dynamic_shared() + word_bytes(partition);
    if (format.width == sizeof(int32_t) && format.is_signed && !repeats) {
      const int64_t total = partition.first_count(partition.rows - 1) + partition.segments;
      entries_ = start_span<kThreads>({format.data, total * format.width},
                                      reinterpret_cast<const int32_t*>(format.data) + first,
                                      portion.slices(), stage, portion.has_large_chunk());
    } else {
      entries_ = reinterpret_cast<int32_t*>(stage);
      visit_width<8>(format.width, [&]<class Count>(Count) {
        const Count* counts = reinterpret_cast<const Count*>(format.data) + first;
#pragma unroll 4
        for (int i = thread_index(); i < portion.slices(); i += kThreads) {
          uint32_t row = i;
          entries_[i] = format.clamp(counts[repeats ? partition.by_segments.take_digit(row) : i],
                                     partition.size);
        }
      });
    }

    JB_NO_UNROLL
    for (int i = thread_index(); i < num_words(); i += kThreads) words()[i].starts = 0;
    if (thread_index() == 0) {
      fixed().low = {portion.begin > portion.chunk.start ? portion.slices() : -1, 0, 0};
      fixed().high = {portion.slices(), 0, 0};
      fixed().padding_slots[0] = kNone;
    }
  }

  // Ends with a barrier.
  JB_DEVICE void build() const {
    portion_.rows > 1 ? mark_fragments<true>() : mark_fragments<false>();
    __syncthreads();
  }

  // Makes `rank_at` work. It ends with a barrier too.
  JB_DEVICE void rank_fragments() const {
    const int each = ceil_div<uint32_t>(num_words(), kThreads) | 1;
    const int first = thread_index() * each, end = least(first + each, num_words());
    uint32_t starts = 0;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) starts += __popc(words()[i].starts);
    int rank = static_cast<int>(scan<kThreads>(starts, Add{}).before) - 1;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) {
      words()[i].rank_before = rank;
      rank += __popc(words()[i].starts);
    }
    __syncthreads();
  }

  // Where there is no such segment, `low` is before all slices, or after them in the padding, and
  // `high` is after them.
  JB_DEVICE static const Edge& low() { return fixed().low; }
  JB_DEVICE static const Edge& high() { return fixed().high; }

  // The slices for which `last_slot` is known. No others have a fragment.
  JB_DEVICE int first_slice() const { return most(low().slice, 0); }
  JB_DEVICE int end_slice() const { return least(high().slice + 1, portion_.slices()); }

  JB_DEVICE int last_slot(int slice) const { return entries_[slice]; }
  JB_DEVICE static int padding_slot(int row) { return fixed().padding_slots[row]; }

  JB_DEVICE static int rank_at(uint32_t slot) {
    const Word word = words()[slot / 32];
    return word.rank_before + __popc(word.starts << (~slot & 31));
  }

  // Bit `i` says whether a fragment starts at `slot + i`.
  JB_DEVICE static uint32_t starts_from(uint32_t slot) {
    const Word* word = words() + slot / 32;
    return __funnelshift_r(word[0].starts, word[1].starts, slot);
  }

  // And at `slot + 1 + i`.
  JB_DEVICE static uint32_t starts_after(uint32_t slot) {
    const Word* word = words() + slot / 32;
    return __funnelshift_rc(word[0].starts, word[1].starts, slot % 32 + 1);
  }

  // The last slot up to and including `last` at which a fragment starts, or else `first`.
  JB_DEVICE static int last_start(int first, int last) {
    int word = last >> 5;
    uint32_t starts = words()[word].starts & (~0u >> (~last & 31));
    while (!starts && word * 32 > first) starts = words()[--word].starts;
    return most(word * 32 + 31 - __clz(starts), first);
  }

  // An *item* is a slice, or with this flag the row whose padding it is.
  static constexpr uint32_t kPadding = 0x8000;

  // Calls `visit(rank, item)` once for each fragment, in some thread.
  template <class Visit>
  JB_DEVICE void for_each_fragment(Visit visit) const {
    JB_NO_UNROLL
    for (int slice = first_slice() + thread_index(); slice < end_slice(); slice += kThreads) {
      if (last_slot(slice) != kNone) visit(rank_at(last_slot(slice)), slice);
    }
    for_each_padding([&](int rank, int row) { visit(rank, kPadding | row); });
  }

  template <class Visit>
  JB_DEVICE void for_each_padding(Visit visit) const {
    JB_NO_UNROLL
    for (int row = thread_index(); row < portion_.rows; row += kThreads) {
      if (padding_slot(row) != kNone) visit(rank_at(padding_slot(row)), row);
    }
  }

 private:
  struct alignas(8) Word {
    uint32_t starts;
    int rank_before;
  };

  struct Fixed {
    Edge low, high;
    int16_t padding_slots[kMaxPortionRows];
  };

  JB_DEVICE static Fixed& fixed() {
    __shared__ Fixed fixed;
    return fixed;
  }

  JB_DEVICE static Word* words() { return reinterpret_cast<Word*>(dynamic_shared()); }
  JB_DEVICE int num_words() const { return (portion_.slots() >> 5) + 2; }
  JB_INLINE static int word_bytes(const Partition& partition) {
    return whole_vectors(((partition.max_slots() >> 5) + 2) * sizeof(Word));
  }

  JB_DEVICE static void mark(uint32_t slot) {
    atomicOr(&words()[slot / 32].starts, 1u << slot % 32);
  }

  // Where the segment of `slice` ends if it starts at `begin`, up to `limit`.
  JB_DEVICE uint32_t end_of(int slice, uint32_t begin, uint32_t limit) const {
    return least(begin + most(entries_[slice], 0), limit);
  }

  // Each thread takes consecutive slices, an odd number so that threads use different banks, and
  // replaces their counts with their last slots.
  template <bool kSeveralRows>
  JB_DEVICE void mark_fragments() const {
    const uint32_t size = partition_.size, low = portion_.begin, high = portion_.end;
    const int each = ceil_div<uint32_t>(portion_.slices(), kThreads) | 1;
    const int first = thread_index() * each, end = least(first + each, portion_.slices());
    uint32_t row = kSeveralRows ? first : 0;
    const int first_row_end =
        kSeveralRows ? first + portion_.segments - partition_.by_segments.take_digit(row) : 0;

    // Only the slices of the thread's last row matter to the next thread.
    // This flag makes the scan a segmented one.
    constexpr uint32_t kRestarts = 1u << 31;
    const bool restarts = kSeveralRows && first_row_end <= end;
    uint32_t own = thread_index() == 0 ? portion_.chunk.start : 0;
#pragma unroll 4
    for (int i = restarts ? partition_.by_segments.divide(end) * portion_.segments : first; i < end;
         ++i) {
      own = end_of(i, own, size);
    }
    const auto combine = [size](uint32_t a, uint32_t b) {
      if (!kSeveralRows) return least(a + b, size);
      return b & kRestarts ? b : (a & kRestarts) | least((a & ~kRestarts) + b, size);
    };
    uint32_t begin = scan<kThreads>(own | (restarts ? kRestarts : 0), combine).before & ~kRestarts;
    const uint32_t stop = least(begin + own, size);
    if (thread_index() == 0) begin = portion_.chunk.start;

    uint32_t origin = row * size - low;
    const auto pad = [&](uint32_t from) {
      fixed().padding_slots[row] = from < high ? int(origin + from) : kNone;
      if (from < high) mark(origin + from);
    };
    if constexpr (!kSeveralRows) {
      if (thread_index() == kThreads - 1) pad(most(stop, low));
      if (begin > high || stop < low) return;
      if (begin < low) find_edge(fixed().low, first, begin, low);
      if (begin < high && high <= stop && portion_.end < portion_.chunk.end) {
        find_edge(fixed().high, first, begin, high);
      }
    }

    uint32_t from = most(begin, low);
    int row_end = first_row_end;
#pragma unroll 2
    for (int i = first; i < end; ++i) {
      begin = end_of(i, begin, high);
      const uint32_t to = kSeveralRows ? begin : most(begin, low);
      entries_[i] = from < to ? int(origin + to) - 1 : kNone;
      if (from < to) mark(origin + from);
      from = to;
      if (kSeveralRows && i + 1 == row_end) {
        pad(from);
        ++row;
        row_end += portion_.segments;
        origin += size;
        begin = from = 0;
      }
    }
  }

  JB_DEVICE void find_edge(Edge& edge, int slice, uint32_t begin, uint32_t slot) const {
    uint32_t end;
    for (; (end = end_of(slice, begin, partition_.size)) < slot; begin = end) ++slice;
    edge = {slice, static_cast<int>(begin), static_cast<int>(end)};
  }

  const Partition& partition_;
  const Portion& portion_;
  int32_t* entries_;
};

}  // namespace baracuda::cuda
