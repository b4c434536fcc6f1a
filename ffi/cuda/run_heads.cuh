// Finds the first key, or *head*, of each run in a tile.
//
// Each thread takes 128 consecutive bytes from shared memory, compares a word of keys at a time,
// and keeps a bit for each. A scan of the threads' counts gives each head its *rank*: the number of
// heads before it in the tile. The heads' positions are then listed by rank in shared memory, so
// from there on the work follows the number of runs, not of keys.
//
//   keys       7 7 7 2 | 2 5 5 5      two threads' keys
//   head bits  1 0 0 1 | 0 1 0 0
//   list       0 3 5 8                the tile's end closes it, so each length is a difference

#pragma once

#include "cuda/key_tiles.h"
#include "cuda/pack_mask.cuh"
#include "cuda/scan.cuh"
#include "cuda/staging.cuh"

namespace baracuda::cuda {

// Where a byte of the tile lies in shared memory. This swizzle permutes each thread's vectors
// differently, so that threads in step use different banks.
JB_DEVICE std::byte* staged_key(uint32_t offset) {
  static_assert(kKeyTileBytes / kKeyTileThreads == 128);
  return dynamic_shared() + (offset ^ (offset >> 3 & 0x70));
}

// Positions count from the multiple of kKeyAlignment at or before the tile's first element.
template <class Key, bool kMasked>
class RunHeads {
  static constexpr int kThreads = kKeyTileThreads;
  static constexpr int kThreadBytes = kKeyTileBytes / kThreads;
  static constexpr int kThreadKeys = kThreadBytes / sizeof(Key);
  static constexpr int kBits = least(kThreadKeys, 32);
  static constexpr int kWords = kThreadKeys / kBits;
  // A position, and with a mask the number of unmasked elements before it in the upper half.
  using Entry = std::conditional_t<kMasked, uint32_t, uint16_t>;

 public:
  // The dynamic shared memory for the keys and the list.
  static int shared_bytes(int heads_per_round) {
    return kKeyTileBytes + (list_index(heads_per_round) + 1) * sizeof(Entry);
  }

  // The tile is `elements` long from `start` in the whole array, and `column` into a row. Once it
  // is staged, `reorder(begin())` may change it and its `mask_bits`.
  template <class Reorder>
  JB_DEVICE RunHeads(const Encoding& encoding, int64_t start, int column, int elements,
                     Reorder reorder)
      : begin_(static_cast<int>(start & (kKeyAlignment - 1))), end_(begin_ + elements) {
    const int64_t origin = start - begin_, total = encoding.rows * encoding.length;
    const Key* keys = reinterpret_cast<const Key*>(encoding.keys) + origin;
    start_vectors<kThreads>(
        {encoding.keys, total * int64_t{sizeof(Key)}}, reinterpret_cast<const std::byte*>(keys),
        whole_vectors(end_ * sizeof(Key)), staged_key(thread_index() * kVectorBytes));
    const bool has_previous = thread_index() == 0 && origin > 0;
    Key previous = has_previous ? keys[-1] : 0;
    const uint32_t previous_valid = kMasked && has_previous ? encoding.where[origin - 1] & 1 : 0;
    if constexpr (kMasked) {
      const Input mask = {reinterpret_cast<const std::byte*>(encoding.where), total};
      pack_mask<kThreads, least(kThreadKeys / kVectorBytes, 4)>(mask, mask.data + origin, end_,
                                                                mask_bits());
    }

    uint32_t forced[kWords] = {};
    if (column == 0) for_each_row(encoding, [&](int w, int bit, int) { forced[w] |= 1u << bit; });
    JB_UNROLL
    for (int w = 0; w < kWords; ++w) valid_[w] = below(end_, w) & ~below(begin_, w);
    finish_spans();
    reorder(begin_);

    if (first() < end_) {
      if constexpr (kMasked) apply_mask(previous_valid, forced);
      if (thread_index() > 0) previous = key(first() - 1);
      encoding.equality.is_float ? compare<true>(encoding, previous)
                                 : compare<false>(encoding, previous);
    }
    uint32_t counts = 0;
    JB_UNROLL
    for (int w = 0; w < kWords; ++w) {
      heads_[w] = (heads_[w] | forced[w]) & valid_[w];
      counts += __popc(heads_[w]) + (kMasked ? __popc(valid_[w]) << 16 : 0);
    }
    scanned_ = scan_sum<kThreads>(counts);
    own_ = counts & 0xffff;
  }

  // The mask's bits pass through the list's memory, before there is a list.
  JB_DEVICE static uint16_t* mask_bits() { return reinterpret_cast<uint16_t*>(&listed(0)); }

  JB_DEVICE int begin() const { return begin_; }
  JB_DEVICE int count() const { return scanned_.total & 0xffff; }
  JB_DEVICE Key key(int position) const {
    return load<Key>(staged_key(position * uint32_t{sizeof(Key)}));
  }

  // Calls `use` with the tile's progress, in the one thread that knows it.
  template <class Use>
  JB_DEVICE void with_progress(Use use) const {
    const bool has_last = own_ > 0 && first_rank() + own_ == count();
    if (count() == 0 ? thread_index() > 0 : !has_last) return;
    int passed = 0;
    JB_UNROLL
    for (int w = 0; w < kWords; ++w) {
      if (heads_[w]) passed = passed_before(entry(w, 31 - __clz(heads_[w])));
    }
    use(Progress{count(), passed_before(last_entry()) - passed});
  }

  // Calls `use(row, rank)` with the heads before each row, in the thread where the row starts.
  template <class Use>
  JB_DEVICE void with_row_ranks(const Encoding& encoding, Use use) const {
    for_each_row(encoding, [&](int w, int bit, int row) {
      use(row, rank_of_word(w) + __popc(heads_[w] & ((1u << bit) - 1)));
    });
  }

  // Lists the heads from rank `from` up to and including `to`, where the end of the tile counts as
  // the last. A barrier has to follow.
  JB_DEVICE void list(int from, int to) const {
    if (first_rank() + own_ > from && first_rank() <= to) {
      int i = first_rank() + own_ - from;
      JB_UNROLL
      for (int w = kWords - 1; w >= 0; --w) {
        for (uint32_t heads = heads_[w]; heads;) {
          const int bit = 31 - __clz(heads);
          heads ^= 1u << bit;
          if (static_cast<uint32_t>(--i) <= static_cast<uint32_t>(to - from)) {
            listed(i) = entry(w, bit);
          }
        }
      }
    }
    if (thread_index() == 0 && count() <= to) listed(count() - from) = last_entry();
  }

  // Of the `i`th head in the list: its position, the unmasked elements before it, and its run's.
  JB_DEVICE int position(int i) const { return listed(i) & 0xffff; }
  JB_DEVICE int passed(int i) const { return passed_before(listed(i)); }
  JB_DEVICE int length(int i) const { return passed(i + 1) - passed(i); }

  // Calls `use(element, rank)` with the run of each element, or -1 for one that began before the
  // tile, and `skip(element)` for a masked one. This overwrites the keys.
  template <class Use, class Skip>
  JB_DEVICE void for_each_element(Use use, Skip skip) const {
    struct Word {
      uint32_t heads, valid;
      int rank;
    };
    Word* words = reinterpret_cast<Word*>(dynamic_shared());
    __syncthreads();
    JB_UNROLL
    for (int w = 0; w < kWords; ++w) {
      words[thread_index() * kWords + w] = {heads_[w], valid_[w], rank_of_word(w) - 1};
    }
    __syncthreads();
    const int bit = thread_index() % kBits;
    for (int at = thread_index() + (thread_index() < begin_ ? kThreads : 0); at < end_;
         at += kThreads) {
      const Word& word = words[at / static_cast<uint32_t>(kBits)];
      if (kMasked && !(word.valid >> bit & 1)) {
        skip(at - begin_);
      } else {
        use(at - begin_, word.rank + __popc(word.heads << (31 - bit)));
      }
    }
  }

 private:
  JB_DEVICE static int first() { return thread_index() * kThreadKeys; }
  JB_DEVICE int first_rank() const { return scanned_.before & 0xffff; }

  // The bits of this thread's word `w` that lie before `position`.
  JB_DEVICE static uint32_t below(int position, int w) {
    return __funnelshift_lc(~0u, 0, least(most(position - first() - w * kBits, 0), kBits));
  }

  JB_DEVICE static int count_before(const uint32_t (&words)[kWords], int w) {
    int count = 0;
    JB_UNROLL
    for (int i = 0; i < w; ++i) count += __popc(words[i]);
    return count;
  }

  JB_DEVICE int rank_of_word(int w) const { return first_rank() + count_before(heads_, w); }

  // A word of padding after every 32 entries keeps the threads on different banks.
  JB_INLINE static uint32_t list_index(uint32_t i) {
    return i + i / 32 * uint32_t{4 / sizeof(Entry)};
  }
  JB_DEVICE static Entry& listed(int i) {
    return reinterpret_cast<Entry*>(dynamic_shared() + kKeyTileBytes)[list_index(i)];
  }

  JB_DEVICE Entry entry(int w, int bit) const {
    const uint32_t position = first() + w * kBits + bit;
    if constexpr (!kMasked) return position;
    const uint32_t passed =
        (scanned_.before >> 16) + count_before(valid_, w) + __popc(valid_[w] & ((1u << bit) - 1));
    return position | passed << 16;
  }

  JB_DEVICE Entry last_entry() const { return end_ | (scanned_.total & 0xffff0000); }
  JB_DEVICE int passed_before(uint32_t entry) const {
    return kMasked ? entry >> 16 : entry - begin_;
  }

  // Visits the rows that start among this thread's keys, in a tile that starts with one.
  template <class Visit>
  JB_DEVICE void for_each_row(const Encoding& encoding, Visit visit) const {
    const int elements = end_ - begin_;
    int offset = first() - begin_;
    int row = offset <= 0 ? 0 : encoding.by_length.divide(offset - 1) + 1;
    uint32_t start = row * encoding.length;
    JB_UNROLL
    for (int w = 0; w < kWords; ++w, offset += kBits) {
      const uint32_t end = least(offset + kBits, elements);
      for (; start < end; start += encoding.length) visit(w, start - offset, row++);
    }
  }

  // An element after a masked one starts a run whatever its key.
  JB_DEVICE void apply_mask(uint32_t previous, uint32_t (&forced)[kWords]) {
    const uint16_t* own = mask_bits() + first() / 16;
    if (thread_index() > 0) previous = own[-1] >> 15;
    const auto words = load<Pack<Bits<kBits / 8>, kWords>>(own);
    JB_UNROLL
    for (int w = 0; w < kWords; ++w) {
      valid_[w] &= words[w];
      forced[w] |= ~(words[w] << 1 | previous);
      previous = words[w] >> (kBits - 1);
    }
  }

  // Moves the top bit of each `T` in `word`, whose other bits are clear, to the bottom.
  template <class T, class Packed>
  JB_DEVICE static uint32_t top_bits(Packed word) {
    if constexpr (sizeof(T) == 1) return word * 0x00204081 >> 28;
    if constexpr (sizeof(T) == 2) return word * 0x00008001 >> 30;
    return word != 0;
  }

  template <bool kFloat>
  JB_DEVICE void compare(const Encoding& encoding, Key previous_key) {
    using Packed = std::conditional_t<sizeof(Key) == 8, uint64_t, uint32_t>;
    constexpr int kPerPacked = sizeof(Packed) / sizeof(Key), kKeyBits = 8 * sizeof(Key);
    const KeyComparer<Key, Packed> comparer(encoding.equality);
    Packed last = Packed{previous_key} << (kPerPacked - 1) * kKeyBits;
    JB_UNROLL
    for (int offset = 0; offset < kThreadBytes; offset += kVectorBytes) {
      const auto vector =
          load<VectorOf<Packed>>(staged_key(thread_index() * kThreadBytes + offset));
      JB_UNROLL
      for (int i = 0; i < int{kVectorBytes / sizeof(Packed)}; ++i) {
        Packed previous = last;
        if constexpr (kPerPacked > 1) previous = __funnelshift_l(last, vector[i], kKeyBits);
        last = vector[i];
        const uint32_t bits =
            kPerPacked == 1 && !kFloat
                ? last != previous
                : top_bits<Key>(comparer.template differs<kFloat>(last, previous));
        const int element = offset / sizeof(Key) + i * kPerPacked;
        heads_[element / kBits] |= bits << element % kBits;
      }
    }
  }

  int begin_, end_;
  uint32_t heads_[kWords] = {}, valid_[kWords];
  // Counts of heads in the lower halves, and with a mask of unmasked elements in the upper.
  Scanned scanned_;
  int own_;
};

}  // namespace baracuda::cuda
