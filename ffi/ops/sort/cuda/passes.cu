// The radix sort of long rows on CUDA, after Adinets and Merrill's Onesweep.
//
// One kernel counts the digits of all passes, and finds those in which a row's keys all agree. Each
// other pass then reads and writes the keys once. A block sorts its tile by the digit in shared
// memory, learns by look-back how many keys of each digit came before, and writes each digit's
// stretch. CUB's sort takes one row, sorts by bits that the host chooses, and needs the places in
// memory.
//
// The keys keep their bits, so the first of some equal ones is still the first that came. Those
// that are left out take a digit above all others. A key of several parts is sorted by one after
// the other, each fetched through the places.

#include "cuda/look_back.cuh"
#include "cuda/staging.cuh"
#include "ops/sort/cuda/digit_ranker.cuh"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/tally_digits.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = Passes::kThreads;
constexpr int kMaxBins = (1 << Passes::kMaxDigitBits) + 2;

// Where a tile's keys with each of a pair of digits go in the row. A status has the two numbers
// where the encoder's has its progress. This thread's lie `pitch` apart, up to its own, and the
// first tile's is always complete.
JB_DEVICE uint2 look_back_at_pair(uint64_t* status, int pitch, int predecessors) {
  constexpr int kBatch = 8;
  uint2 starts = {0, 0};
  while (true) {
    TileStatus seen[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      seen[k].word = k < predecessors ? load_relaxed(&status[-(k + 1) * pitch]) : 0;
    }
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (!seen[k].word) break;
      starts.x += seen[k].progress().runs;
      starts.y += seen[k].progress().tail;
      if (seen[k].scope() == TileStatus::kOfRowSoFar) return starts;
      status -= pitch;
      --predecessors;
    }
  }
}

// Where a pass stands among those that its row needs. One always runs.
struct Turn {
  bool runs, is_first, is_last, reads_words, writes_words;
  int buffer;

  JB_DEVICE Turn(const Passes& passes, uint32_t needed, int pass) {
    needed = most(needed, 1);
    const uint32_t earlier = needed & ((1u << pass) - 1), later = needed >> pass >> 1;
    const auto has_own_part = [&](int other) {
      return passes.digits[other].part == passes.digits[pass].part;
    };
    runs = needed >> pass & 1;
    is_first = !earlier;
    is_last = !later;
    reads_words = earlier && has_own_part(31 - __clz(earlier));
    writes_words = later ? has_own_part(pass + __ffs(later)) : passes.gives_words;
    buffer = __popc(later) % 2;
  }
};

// A block's tile in one pass. Each thread has `kKeys` of its keys, and may have a pair of its bins.
template <class Word, bool kFloat, int kKeys>
class Scatter {
  using Ranker = DigitRanker<kThreads, kKeys>;
  using Own = OwnSortKeys<kKeys>;
  static constexpr int kTileKeys = kThreads * kKeys;
  static_assert(Ranker::counter_bytes(kMaxBins / 2) <= kTileKeys * sizeof(Word));

 public:
  static int shared_bytes(const Passes& passes) {
    return kTileKeys * (sizeof(Word) + passes.gives_places * sizeof(int32_t));
  }

  JB_DEVICE Scatter(const SortKeys& keys, const Passes& passes, int pass, const Turn& turn,
                    uint32_t row)
      : keys_(keys),
        passes_(passes),
        turn_(turn),
        digit_(passes.digits[pass]),
        pass_(pass),
        row_(row) {}

  JB_DEVICE void prefetch(int tile) const {
    const int64_t start = row_start() + tile * kTileKeys;
    const int count = keys_in(tile), key_bytes = keys_.parts * keys_.width;
    if (turn_.is_first) return prefetch_span(keys_.data + start * key_bytes, count * key_bytes);
    if (reads_pairs()) return prefetch_span(words_in() + 2 * start, count * sizeof(uint2));
    if (turn_.reads_words) prefetch_span(words_in() + start, count * sizeof(Word));
    if (passes_.gives_places) prefetch_span(places_in() + start, count * sizeof(int32_t));
  }

  // Sorts the tile into shared memory, and ends with a barrier.
  JB_DEVICE void sort(int tile, int kept) const {
    const int column = tile * kTileKeys;
    const Own own_keys(row_start() + column, Ranker::position(0), keys_in(tile), kWarpSize);
    Word words[kKeys];
    load_words(own_keys, words);
    Ranker ranker(tile_words(), passes_.bin_pairs);
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) ranker.set_digit(i, bin_of(words[i]));
    // The slots past the row's end count as left out too. After the first pass, all those come
    // last.
    const bool has_left_out = turn_.is_first ? keys_in(tile) < kTileKeys || kept < keys_.length
                                             : kept - column < kTileKeys;
    if (has_left_out) {
      const uint32_t left_out =
          turn_.is_first ? own_keys.left_out(keys_, words)
                         : Own(0, Ranker::position(0), most(kept - column, 0), kWarpSize).missing();
      JB_UNROLL
      for (int i = 0; i < kKeys; ++i) {
        if (left_out >> i & 1) ranker.set_digit(i, last_bin());
      }
    }
    ranker.count(digit_.bits + has_left_out);

    const uint32_t counts = ranker.pair_counts();
    const Progress own = {static_cast<int>(counts & 0xffff), static_cast<int>(counts >> 16)};
    if (tile > 0) announce(tile, TileStatus::kOfTile, own);
    const uint32_t lower = scan_sum<kThreads>(own.runs + own.tail).before;
    ranker.place_pair(counts, lower);
    ranker.finish();
    __syncthreads();
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) tile_words()[ranker.slot(i)] = words[i];
    if (passes_.gives_places) start_places(own_keys, ranker, column);

    uint2 starts = {};
    if (tile == 0) starts = start_row();
    if (const int pair = thread_index(); pair < passes_.bin_pairs) {
      if (tile > 0) starts = look_back_at_pair(status(tile), passes_.bin_pairs, tile);
      announce(tile, TileStatus::kOfRowSoFar, {int(starts.x + own.runs), int(starts.y + own.tail)});
      shared().offsets[2 * pair] = starts.x - lower;
      shared().offsets[2 * pair + 1] = starts.y - (lower + own.runs);
      if (pair == last_bin() / 2) shared().kept = lower + last_bin() % 2 * own.runs;
    }
    finish_spans();
  }

  JB_DEVICE void write(int tile, const Groups& groups) const {
    const int count = keys_in(tile), kept = shared().kept;
    const auto for_each_slot = [&](auto write) {
#pragma unroll 4
      for (int slot = thread_index(); slot < kept; slot += kThreads) {
        const Word word = tile_words()[slot];
        write(slot, word, shared().offsets[bin_of(word)] + slot);
      }
      JB_NO_UNROLL
      for (int slot = kept + thread_index(); slot < count; slot += kThreads) {
        write(slot, tile_words()[slot], shared().offsets[last_bin()] + slot);
      }
    };
    if (turn_.writes_words && !turn_.is_last && has_pairs(turn_.buffer)) {
      uint2* pairs = reinterpret_cast<uint2*>(passes_.words[turn_.buffer]) + row_start();
      return for_each_slot([&](int slot, Word word, uint32_t to) {
        pairs[to] = {uint32_t(word), uint32_t(tile_places()[slot])};
      });
    }
    if (turn_.writes_words) {
      const auto write_as = [&]<class Key>(Key) {
        Key* words = reinterpret_cast<Key*>(passes_.words[turn_.buffer]) + row_start();
        for_each_slot([&](int, Word word, uint32_t to) { words[to] = static_cast<Key>(word); });
      };
      if (sizeof(Word) == 8 || !turn_.is_last || keys_.width == 4)
        write_as(Word{});
      else
        keys_.width == 1 ? write_as(uint8_t{}) : write_as(uint16_t{});
    }
    if (!passes_.gives_places) return;
    int32_t* sorted = places(turn_.buffer) + row_start();
    for_each_slot([&](int slot, Word, uint32_t to) { sorted[to] = tile_places()[slot]; });
    if (sizeof(Word) == 8 || kFloat || !keys_.are_groups || !turn_.is_last) return;
    if (groups.inverse) {
      int32_t* inverse = groups.inverse + row_start();
      for_each_slot([&](int slot, Word, uint32_t to) { inverse[tile_places()[slot]] = to; });
    }
    count_groups(groups.counts + int64_t{row_} * groups.num_groups, kept);
  }

 private:
  struct Shared {
    // Adding its bin's to a slot of the tile gives its place in the sorted row.
    uint32_t offsets[kMaxBins];
    int kept;
  };

  JB_DEVICE static Shared& shared() {
    __shared__ Shared shared;
    return shared;
  }
  JB_DEVICE static Word* tile_words() { return reinterpret_cast<Word*>(dynamic_shared()); }
  JB_DEVICE static int32_t* tile_places() {
    return reinterpret_cast<int32_t*>(tile_words() + kTileKeys);
  }

  JB_DEVICE int64_t row_start() const { return int64_t{row_} * keys_.length; }
  JB_DEVICE int keys_in(int tile) const {
    return least(keys_.length - tile * kTileKeys, kTileKeys);
  }
  JB_DEVICE uint32_t bin_of(Word word) const {
    return digit_of(keys_.order.ordinal<kFloat>(word), digit_);
  }
  JB_DEVICE uint32_t last_bin() const { return 1u << digit_.bits; }

  // One array of pairs has half as many stretches to write, each of which shares sectors with
  // others.
  JB_DEVICE bool has_pairs(int buffer) const {
    return sizeof(Word) == 4 && passes_.has_pairs[buffer];
  }
  JB_DEVICE bool reads_pairs() const { return turn_.reads_words && has_pairs(!turn_.buffer); }
  JB_DEVICE const Word* words_in() const {
    return reinterpret_cast<const Word*>(passes_.words[!turn_.buffer]);
  }
  JB_DEVICE const int32_t* places_in() const { return places(!turn_.buffer); }

  // Rows skip different passes, so one may keep only places while another has pairs. Each therefore
  // stays within the room of its own pairs.
  JB_DEVICE int32_t* places(int buffer) const {
    return buffer == 1 && has_pairs(1) ? reinterpret_cast<int32_t*>(passes_.words[1]) + row_start()
                                       : passes_.places[buffer];
  }

  JB_DEVICE void load_words(const Own& own_keys, Word (&words)[kKeys]) const {
    if (turn_.is_first) return own_keys.load_part(keys_, digit_.part, words);
    if (reads_pairs()) return own_keys.template load<2>(words_in(), words);
    if (turn_.reads_words) return own_keys.load(words_in(), words);
    int32_t own_places[kKeys];
    own_keys.load(places_in(), own_places);
    own_keys.fetch_part(keys_, row_start(), digit_.part, words,
                        [&](int i) { return own_places[i]; });
  }

  // Starts bringing each key's place to its slot.
  JB_DEVICE void start_places(const Own& own_keys, const Ranker& ranker, uint32_t column) const {
    if (turn_.is_first) {
      JB_UNROLL
      for (int i = 0; i < kKeys; ++i) tile_places()[ranker.slot(i)] = column + Ranker::position(i);
      return;
    }
    const int step = (1 + reads_pairs()) * kWarpSize;
    const int32_t* from =
        reads_pairs() ? reinterpret_cast<const int32_t*>(words_in()) + 2 * own_keys.number + 1
                      : places_in() + own_keys.number;
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      if (i >= own_keys.count) break;
      __pipeline_memcpy_async(tile_places() + ranker.slot(i), from + i * step, sizeof(int32_t));
    }
  }

  // The first pair of the pass in the totals.
  JB_DEVICE int64_t table() const {
    return (int64_t{row_} * passes_.count + pass_) * passes_.bin_pairs;
  }

  JB_DEVICE uint64_t* status(int tile) const {
    return passes_.statuses + table() * (passes_.tiles_per_row.divisor - 1) +
           int64_t{tile} * passes_.bin_pairs + thread_index();
  }

  JB_DEVICE void announce(int tile, TileStatus::Scope scope, Progress pair) const {
    if (thread_index() < passes_.bin_pairs && tile + 1 < passes_.tiles_per_row.divisor)
      publish(status(tile), scope, pair);
  }

  // Where the thread's pair of bins start in the row.
  JB_DEVICE uint2 start_row() const {
    const uint32_t pair = thread_index();
    const uint2 totals = pair < passes_.bin_pairs
                             ? reinterpret_cast<const uint2*>(passes_.totals)[table() + pair]
                             : uint2{0, 0};
    const uint32_t lower = scan_sum<kThreads>(totals.x + totals.y).before;
    return {lower, lower + totals.x};
  }

  // The earlier passes have sorted the lower digits, so equal keys are now neighbours in the tile.
  // Each stretch of them adds its end to their count, and takes its start away.
  JB_DEVICE static void count_groups(int32_t* counts, int kept) {
#pragma unroll 4
    for (int end = thread_index() + 1; end <= kept; end += kThreads) {
      const Word key = tile_words()[end - 1], next = end < kept ? tile_words()[end] : ~Word{0};
      if (key == next) continue;
      atomicAdd(counts + key, end);
      if (end < kept) atomicSub(counts + next, end);
    }
  }

  const SortKeys& keys_;
  const Passes& passes_;
  const Turn& turn_;
  const Digit digit_;
  const int pass_;
  const uint32_t row_;
};

template <class Word, bool kFloat, int kKeys>
__global__ void __launch_bounds__(kThreads, kKeys == Passes::kFewKeys ? 3 : 2)
    scatter_by_digit(const __grid_constant__ SortKeys keys, const __grid_constant__ Passes passes,
                     const __grid_constant__ Groups groups, int pass) {
  __shared__ uint32_t ticket;
  uint32_t row = blockIdx.x;
  const int likely_tile = passes.tiles_per_row.take_digit(row);
  Passes::RowState& state = passes.rows[row];
  const Turn turn(passes, state.needed, pass);
  if (!turn.runs || is_needless(keys.verdict)) return;
  const int kept = keys.length - state.left_out;
  const Scatter<Word, kFloat, kKeys> scatter(keys, passes, pass, turn, row);
  if (thread_index() == 0) ticket = atomicAdd(state.tickets + pass, 1);
  // Some block that starts about now gets the ticket of this block's number.
  if (thread_index() == kWarpSize) scatter.prefetch(likely_tile);
  __syncthreads();
  scatter.sort(ticket, kept);
  scatter.write(ticket, groups);
}

template <class Word, int kKeys>
void launch(const SortKeys& keys, const Passes& passes, const Groups& groups,
            const Stream& stream) {
  stream.launch<tally_digits<Word, Passes::tally_keys(kKeys)>, kThreads>(
      keys.rows * passes.tallies_per_row.divisor, passes.count * passes.bin_pairs * sizeof(uint2),
      keys, passes);
  if (passes.tries_shortcut) launch_shortcut_choice(keys, passes, stream);
  visit_flag(keys.order.equality.is_float, [&]<bool kFloat>(std::bool_constant<kFloat>) {
    for (int pass = 0; pass < passes.count; ++pass) {
      stream.launch<scatter_by_digit<Word, kFloat, kKeys>, kThreads>(
          keys.rows * passes.tiles_per_row.divisor,
          Scatter<Word, kFloat, kKeys>::shared_bytes(passes), keys, passes, groups, pass);
    }
  });
  if (passes.tries_shortcut) launch_shortcut(keys, passes, stream);
}

}  // namespace

void launch_passes(const SortKeys& keys, const Passes& passes, const Groups& groups,
                   const Stream& stream) {
  if (keys.are_groups) stream.clear(groups.counts, keys.rows * groups.num_groups * sizeof(int32_t));
  const auto launch_for = [&]<class Word>(Word) {
    passes.thread_keys == Passes::kFewKeys
        ? launch<Word, Passes::kFewKeys>(keys, passes, groups, stream)
        : launch<Word, Passes::many_keys(sizeof(Word))>(keys, passes, groups, stream);
  };
  keys.word_bytes() == 8 ? launch_for(uint64_t{}) : launch_for(uint32_t{});
}

}  // namespace baracuda::cuda
