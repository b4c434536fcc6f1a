// unique_consecutive, and `unique` of short rows, on the CPU.
//
// A vectorised pass over a tile marks the heads of its runs in bit masks. A second pass, with the
// tile still in the cache, visits the set bits alone. In between, a tile of a long row waits for
// the one before it to say how far the row has come.

#include <atomic>
#include <thread>

#include "cpu/kernels.h"
#include "cpu/short_rows.h"
#include "ops/sort/cpu/sort_row.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace baracuda::cpu {
namespace {

constexpr int kWordBits = 64;

// Up to this size, padding a whole row first costs less than a loop of unpredictable length.
constexpr int kFewSlots = 64;

// Packs bytes that are 0 or 1 into bits. Those from `count` on are ignored.
JB_INLINE uint64_t pack_flags(const uint8_t (&flags)[kWordBits], int count) {
  uint64_t word = 0;
#ifdef __SSE2__
  for (int i = 0; i < kWordBits; i += 16) {
    const __m128i sixteen = _mm_loadu_si128(reinterpret_cast<const __m128i*>(flags + i));
    word |= uint64_t(_mm_movemask_epi8(_mm_slli_epi64(sixteen, 7))) << i;
  }
#else
  static_assert(std::endian::native == std::endian::little);
  for (int i = 0; i < kWordBits; i += 8) {
    uint64_t eight;
    memcpy(&eight, flags + i, 8);
    word |= ((eight & 0x0101010101010101) * 0x0102040810204080 >> 56) << i;
  }
#endif
  return word & ~uint64_t{0} >> (kWordBits - count);
}

JB_INLINE uint64_t bits_below(int bit) { return (uint64_t{1} << bit) - 1; }

// Some consecutive elements of one row.
template <class Key, bool kMasked>
class Segment {
 public:
  // `sorted` stands in for the plan's keys. A key before it and a word's after it must be readable.
  Segment(const EncodePlan& plan, int64_t row, int column, int elements,
          const Key* sorted = nullptr)
      : plan_(plan),
        row_(row),
        column_(column),
        elements_(elements),
        start_(row * plan.length + column),
        keys_(sorted ? sorted : reinterpret_cast<const Key*>(plan.keys) + start_) {}

  JB_INLINE Progress find_heads() {
    Progress progress = {0, 0};
    for (int first = 0, word = 0; first < elements_; first += kWordBits, ++word) {
      const int count = least(kWordBits, elements_ - first);
      const bool starts_row = column_ + first == 0;
      uint64_t heads = plan_.equality.is_float ? changes<true>(first, count, starts_row)
                                               : changes<false>(first, count, starts_row);
      uint64_t valid = ~uint64_t{0} >> (kWordBits - count);
      if constexpr (kMasked) {
        const uint8_t* where = plan_.where + start_ + first;
        uint8_t flags[kWordBits] = {};
        memcpy(flags, where, count);
        valid = valid_[word] = pack_flags(flags, count);
        heads = valid & (heads | ~(valid << 1 | (!starts_row && where[-1])));
      }
      heads_[word] = heads;
      const int last_head = heads ? std::bit_width(heads) - 1 : 0;
      progress = progress.then({std::popcount(heads), std::popcount(valid >> last_head)});
    }
    return progress;
  }

  JB_INLINE void write(Progress before, Progress own) const {
    plan_.index ? write_runs<true>(before) : write_runs<false>(before);
    if (column_ + elements_ == plan_.length) {
      const Progress all = before.then(own);
      plan_.num_runs[row_] = all.runs;
      if (0 < all.runs && all.runs <= plan_.size) {
        plan_.counts[row_ * plan_.size + all.runs - 1] = all.tail;
      }
    }
    if (plan_.inverse) write_inverse(before.runs);
  }

 private:
  template <bool kIndex>
  JB_INLINE void write_runs(Progress before) const {
    const int64_t slots = row_ * plan_.size;
    Key* values = reinterpret_cast<Key*>(plan_.values) + slots;
    int32_t* counts = plan_.counts + slots;
    int32_t* index = kIndex ? plan_.index + slots : nullptr;
    const Key* keys = keys_;
    const int size = plan_.size, column = column_, elements = elements_;

    // A run's length is the number of unmasked elements between its head and the next. So a head
    // completes the slot before its own, and the first that finds no slot is the last to matter.
    int passed = 0, passed_at_head = -before.tail;
    int32_t unused;
    int32_t* open_count =
        0 < before.runs && before.runs <= size ? counts + before.runs - 1 : &unused;
    ptrdiff_t slot = before.runs;
    for (int first = 0, word = 0; first < elements; first += kWordBits, ++word) {
      for (uint64_t heads = heads_[word]; heads; heads &= heads - 1, ++slot) {
        const int bit = std::countr_zero(heads);
        const int here =
            kMasked ? passed + std::popcount(valid_[word] & bits_below(bit)) : first + bit;
        *open_count = here - std::exchange(passed_at_head, here);
        if (slot >= size) return;
        open_count = counts + slot;
        values[slot] = keys[first + bit];
        if constexpr (kIndex) index[slot] = column + first + bit;
      }
      if constexpr (kMasked) passed += std::popcount(valid_[word]);
    }
  }

  template <bool kFloat>
  JB_INLINE uint64_t changes(int first, int count, bool starts_row) const {
    const KeyComparer<Key> comparer(plan_.equality);
    const Key* keys = keys_ + first;
    const auto differs = [&](ptrdiff_t i) -> uint8_t {
      if constexpr (!kFloat) return keys[i] != keys[i - 1];
      return comparer.template differs<true>(keys[i], keys[i - 1]) != 0;
    };
    uint8_t flags[kWordBits] = {};
    // A loop of fixed length is the faster even for a short row. It reads into the neighbouring
    // rows, so it cannot serve at the ends of the array.
    const int64_t position = start_ + first;
    if (position > 0 && position + kWordBits <= plan_.rows * plan_.length) {
      for (ptrdiff_t i = 0; i < kWordBits; ++i) flags[i] = differs(i);
      return pack_flags(flags, count) | starts_row;
    }
    for (ptrdiff_t i = position == 0; i < count; ++i) flags[i] = differs(i);
    return pack_flags(flags, count) | starts_row;
  }

  void write_inverse(int runs_before) const {
    int32_t* inverse = plan_.inverse + start_;
    const int size = plan_.size;
    for (int i = 0, slot = runs_before - 1; i < elements_; ++i) {
      slot += heads_[i / kWordBits] >> i % kWordBits & 1;
      const bool valid = !kMasked || (valid_[i / kWordBits] >> i % kWordBits & 1);
      inverse[i] = valid ? least(slot, size) : size;
    }
  }

  const EncodePlan& plan_;
  int64_t row_;
  int column_, elements_;
  int64_t start_;
  const Key* keys_;
  uint64_t heads_[kCpuEncodeTileElements / kWordBits];
  uint64_t valid_[kMasked ? kCpuEncodeTileElements / kWordBits : 1];
};

template <class Key>
void pad(const EncodePlan& plan, int64_t row, Slots slots) {
  const int64_t first = row * plan.size + slots.begin;
  const int count = slots.end - slots.begin;
  const Key fill = *reinterpret_cast<const Key*>(plan.fill.of_row(row));
  std::fill_n(reinterpret_cast<Key*>(plan.values) + first, count, fill);
  std::fill_n(plan.counts + first, count, 0);
  if (plan.index) std::fill_n(plan.index + first, count, plan.length);
}

template <class Key, bool kMasked>
void encode_row(const EncodePlan& plan, int64_t row, const Key* sorted = nullptr) {
  Segment<Key, kMasked> segment(plan, row, 0, plan.length, sorted);
  const Progress own = segment.find_heads();
  pad<Key>(plan, row, {plan.size <= kFewSlots ? 0 : least(own.runs, plan.size), plan.size});
  segment.write({0, 0}, own);
}

template <class Key>
void encode_sorted_row(const EncodePlan& plan, int64_t row) {
  Key buffer[1 + kMaxSortedLength + kWordBits];
  buffer[0] = 0;
  sort_row(plan, row, buffer + 1);
  std::fill_n(buffer + 1 + plan.length, kWordBits, 0);
  encode_row<Key, false>(plan, row, buffer + 1);
}

template <class Key, bool kMasked>
void encode_tile(const EncodePlan& plan, uint32_t tile) {
  const auto [row, predecessors, column, elements, start] = plan.link(tile);
  Segment<Key, kMasked> segment(plan, row, column, elements);
  const Progress own = segment.find_heads();

  Progress before = {0, 0};
  if (plan.workspace) {
    uint64_t* status = plan.workspace + 1 + tile;
    if (predecessors > 0) {
      TileStatus previous;
      while (!(previous.word = __atomic_load_n(status - 1, __ATOMIC_RELAXED))) {
        std::this_thread::yield();
      }
      before = previous.progress();
    }
    const TileStatus so_far = TileStatus::of(TileStatus::kOfRowSoFar, before.then(own));
    __atomic_store_n(status, so_far.word, __ATOMIC_RELAXED);
  }
  segment.write(before, own);
  pad<Key>(plan, row, plan.padding_of_tile(column, elements, before.runs, own.runs));
}

template <class Key, bool kMasked>
void encode(const EncodePlan& plan, const Threads& threads) {
  constexpr int64_t kSlotBytes = sizeof(Key) + sizeof(int32_t);
  if (plan.sorts) {
    // Each level of the sort passes over the row again.
    const int64_t bytes = plan.length * sizeof(Key) * (1 + plan.sort_levels);
    return threads.for_each(plan.rows, bytes + plan.size * kSlotBytes,
                            [&](int64_t row) { encode_sorted_row<Key>(plan, row); });
  }
  if (plan.rows_per_tile > 0) {
    return threads.for_each(plan.rows, plan.length * sizeof(Key) + plan.size * kSlotBytes,
                            [&](int64_t row) { encode_row<Key, kMasked>(plan, row); });
  }
  // A thread that took a range of tiles would wait for the whole range before it.
  if (plan.workspace) memset(plan.workspace, 0, plan.workspace_bytes());
  std::atomic<uint32_t> ticket = 0;
  threads.for_each(plan.num_tiles, plan.tile_length * sizeof(Key),
                   [&](int64_t) { encode_tile<Key, kMasked>(plan, ticket++); });
  threads.for_each(plan.num_padders, plan.tile_length * kSlotBytes, [&](int64_t number) {
    auto row = static_cast<uint32_t>(number);
    const uint32_t padder = plan.padders_per_row.take_digit(row);
    pad<Key>(plan, row, plan.padding_beyond_length(padder));
  });
}

}  // namespace

void run(const EncodePlan& plan, const Threads& threads) {
  if (has_short_rows(plan)) return encode_short_rows(plan, threads);
  visit_width<8>(plan.fill.width, [&]<class Key>(Key) {
    plan.where ? encode<Key, true>(plan, threads) : encode<Key, false>(plan, threads);
  });
}

}  // namespace baracuda::cpu
