// Works out, from a portion's counts, which segment each of its slots belongs to.
//
// The portion's slots fall into *fragments*: one for each segment that has slots here, and one for
// each gap or row's padding. The map has a bit for each slot, which is set where a fragment starts.
// A fragment's *rank* is the number of fragments before it. Slots and slices are numbered from the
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
  // Stands for the slot of a padding that has none in the portion.
  static constexpr int kNone = -1;

  // The segment that holds the slot just before an end of the portion, or whose gap does, with its
  // slots in the row.
  struct Edge {
    int slice, begin, end;
  };

  // A segment's slots in the portion.
  struct Extent {
    int begin, end;

    JB_DEVICE int slots() const { return end - begin; }
  };

  // The map takes the front of the dynamic shared memory, in whole lines.
  JB_INLINE static int shared_bytes(const Partition& partition) {
    return word_bytes(partition) + entry_bytes(partition) * (1 + partition.starts.is_given());
  }

  // Those of the bits and the ranks, which come first. Only `extent` needs the rest once it is
  // built.
  JB_INLINE static int word_bytes(const Partition& partition) {
    return whole_lines(((partition.max_slots() >> 5) + 2) * sizeof(Word));
  }

  // Starts loading the counts. `finish_spans` has to come before `build`. The bits of a map that is
  // `mirrored` number the slots from the portion's end, and it has no ranks.
  JB_DEVICE SlotMap(const Partition& partition, const Portion& portion, bool mirrored = false)
      : partition_(partition), portion_(portion), mirrored_(mirrored) {
    const int offset = word_bytes(partition);
    entries_ = start_integers(partition.counts, offset);
    if (has_starts()) starts_ = start_integers(partition.starts, offset + entry_bytes(partition));

    JB_NO_UNROLL
    for (int i = thread_index(); i < num_words(); i += kThreads) words()[i].starts = 0;
    if (thread_index() == 0) {
      // An end that no segment claims is in the padding, or else in the gap before the first.
      const int unclaimed = has_starts() ? -1 : portion.slices();
      fixed().low = {portion.begin > portion.chunk.start ? unclaimed : -1, 0, 0};
      fixed().high = {portion.end < portion.chunk.end ? unclaimed : portion.slices(), 0, 0};
    }
  }

  // Calls `visit_gap(begin, end)` in some thread for each gap or padding that has slots, with those
  // as the bits number them. It ends with a barrier.
  template <class VisitGap>
  JB_DEVICE void build(VisitGap visit_gap) const {
    const auto mark_gap = [&](uint32_t begin, uint32_t end) {
      if (begin >= end) return;
      mark(begin);
      visit_gap(boundary(begin), boundary(end));
    };
    if (!has_starts()) {
      return build_with_padding([&](int, uint32_t begin, uint32_t end) { mark_gap(begin, end); });
    }
    portion_.rows > 1 ? mark_placed_fragments<true>(mark_gap)
                      : mark_placed_fragments<false>(mark_gap);
    __syncthreads();
  }

  JB_DEVICE void build() const {
    build([](int, int) {});
  }

  // The same for a partition without starts, so that `for_each_fragment` and `for_each_padding`
  // work.
  JB_DEVICE void build_to_list() const {
    build_with_padding([&](int row, uint32_t begin, uint32_t end) {
      padding_slots()[row] = begin < end ? int(begin) : kNone;
      if (begin < end) mark(begin);
    });
  }

  // Makes `rank_at` work. It ends with a barrier too.
  JB_DEVICE void rank_fragments() const {
    const int each = ceil_div<uint32_t>(num_words(), kThreads) | 1;
    const int first = thread_index() * each, end = least(first + each, num_words());
    uint32_t starts = 0;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) starts += __popc(words()[i].starts);
    int rank = static_cast<int>(scan_sum<kThreads>(starts).before) - 1;
    JB_NO_UNROLL
    for (int i = first; i < end; ++i) {
      words()[i].rank_before = rank;
      rank += __popc(words()[i].starts);
    }
    __syncthreads();
  }

  // Where there is no such segment, an edge has no slots, and lies before or after all slices.
  JB_DEVICE static const Edge& low() { return fixed().low; }
  JB_DEVICE static const Edge& high() { return fixed().high; }

  // The slices for which `extent` is known. No others have a fragment.
  JB_DEVICE int first_slice() const { return most(low().slice, 0); }
  JB_DEVICE int end_slice() const { return least(high().slice + 1, portion_.slices()); }

  JB_DEVICE Extent extent(int slice) const {
    const uint32_t entry = entries_[slice];
    return {int(entry & 0xffff), int(entry >> 16)};
  }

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

  // The first slot after `first` at which a fragment starts, if that is not after `last`.
  JB_DEVICE static int next_start(int first, int last) {
    int word = (first + 1) >> 5;
    uint32_t starts = words()[word].starts & (~0u << ((first + 1) & 31));
    while (!starts && word * 32 + 31 < last) starts = words()[++word].starts;
    return starts ? word * 32 + __ffs(starts) - 1 : last + 1;
  }

  // An *item* is a slice, or with this flag the row whose padding it is.
  static constexpr uint32_t kPadding = 0x8000;

  // Calls `visit(rank, item)` once for each fragment, in some thread.
  template <class Visit>
  JB_DEVICE void for_each_fragment(Visit visit) const {
    JB_NO_UNROLL
    for (int slice = first_slice() + thread_index(); slice < end_slice(); slice += kThreads) {
      if (const Extent own = extent(slice); own.slots() > 0) visit(rank_at(own.begin), slice);
    }
    for_each_padding([&](int rank, int row) { visit(rank, kPadding | row); });
  }

  template <class Visit>
  JB_DEVICE void for_each_padding(Visit visit) const {
    JB_NO_UNROLL
    for (int row = thread_index(); row < portion_.rows; row += kThreads) {
      if (const int slot = padding_slots()[row]; slot != kNone) visit(rank_at(slot), row);
    }
  }

 private:
  struct alignas(8) Word {
    uint32_t starts;
    int rank_before;
  };

  struct Fixed {
    Edge low, high;
  };

  JB_DEVICE static Fixed& fixed() {
    __shared__ Fixed fixed;
    return fixed;
  }

  JB_DEVICE static int16_t* padding_slots() {
    __shared__ int16_t slots[kMaxPortionRows];
    return slots;
  }

  JB_DEVICE static Word* words() { return reinterpret_cast<Word*>(dynamic_shared()); }
  JB_DEVICE int num_words() const { return (portion_.slots() >> 5) + 2; }

  JB_INLINE static int entry_bytes(const Partition& partition) {
    return lined_stage_bytes(partition.max_slices() * sizeof(int32_t));
  }

  JB_DEVICE bool has_starts() const { return partition_.starts.is_given(); }

  // The bit of the boundary in front of a slot.
  JB_DEVICE uint32_t boundary(uint32_t slot) const {
    return mirrored_ ? portion_.slots() - slot : slot;
  }

  JB_DEVICE void mark(uint32_t slot) const {
    const uint32_t bit = boundary(slot);
    atomicOr(&words()[bit / 32].starts, 1u << bit % 32);
  }

  JB_DEVICE void mark_segment(int slice, uint32_t begin, uint32_t end) const {
    static_assert(kMaxPieceSlots <= 0xffff);
    entries_[slice] = begin | end << 16;
    if (begin < end) mark(begin);
  }

  // This flag makes a scan a segmented one.
  static constexpr uint32_t kRestarts = 1u << 31;

  // Where the segment of `slice` ends if it starts at `begin`, up to `limit`.
  JB_DEVICE uint32_t end_of(int slice, uint32_t begin, uint32_t limit) const {
    return least(begin + most(entries_[slice], 0), limit);
  }

  // `pad(row, begin, end)` has to mark each row's padding, if that has slots.
  template <class Pad>
  JB_DEVICE void build_with_padding(Pad pad) const {
    portion_.rows > 1 ? mark_fragments<true>(pad) : mark_fragments<false>(pad);
    __syncthreads();
  }

  // These are in slot_map_marks.cuh.
  JB_DEVICE int32_t* start_integers(const Integers& format, int offset) const;
  template <bool kSeveralRows, class Pad>
  JB_DEVICE void mark_fragments(Pad pad_row) const;
  template <bool kSeveralRows, class MarkGap>
  JB_DEVICE void mark_placed_fragments(MarkGap mark_gap) const;
  JB_DEVICE void find_edge(Edge& edge, int slice, uint32_t begin, uint32_t slot) const;

  const Partition& partition_;
  const Portion& portion_;
  const bool mirrored_;
  int32_t* entries_;
  const int32_t* starts_ = nullptr;
};

}  // namespace baracuda::cuda

#include "ops/segments/cuda/slot_map_marks.cuh"
