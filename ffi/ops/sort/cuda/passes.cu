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

#include "base/tunable.h"
#include "cuda/look_back.cuh"
#include "cuda/staging.cuh"
#include "ops/sort/cuda/digit_ranker.cuh"
#include "ops/sort/cuda/keys.cuh"
#include "ops/sort/cuda/launch.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = Passes::kThreads, kKeys = Passes::kThreadKeys,
              kTileKeys = Passes::kTileKeys;
constexpr int kMaxBins = (1 << Passes::kMaxDigitBits) + 2;
using Ranker = DigitRanker<kThreads, kKeys>;

template <class Word>
JB_DEVICE uint32_t digit_of(Word ordinal, Digit digit) {
  return static_cast<uint32_t>(ordinal >> digit.shift) & ((1u << digit.bits) - 1);
}

template <class Word>
__global__ void __launch_bounds__(kThreads, sizeof(Word) == 4 ? 3 : 2)
    tally_digits(const __grid_constant__ SortKeys keys, const __grid_constant__ Passes passes) {
  uint32_t* tallies = reinterpret_cast<uint32_t*>(dynamic_shared());
  const int bins = 2 * passes.bin_pairs, part_passes = passes.count / keys.parts;
  JB_NO_UNROLL
  for (int i = thread_index(); i < passes.count * bins; i += kThreads) tallies[i] = 0;
  __syncthreads();

  uint32_t row = blockIdx.x, needed = 0, total_left_out = 0;
  const int own = passes.tallies_per_row.take_digit(row);
  const int64_t row_start = int64_t{row} * keys.length;
  // Backwards, so that the cache is left with the keys that the first pass needs first.
  JB_NO_UNROLL
  for (int tile = passes.tiles_per_row.divisor - 1 - own; tile >= 0;
       tile -= passes.tallies_per_row.divisor) {
    const OwnKeys<kKeys, kThreads> own_keys(row_start + tile * kTileKeys, thread_index(),
                                            keys.length - tile * kTileKeys);
    uint32_t skipped = 0;
    JB_NO_UNROLL
    for (int first = 0; first < passes.count; first += part_passes) {
      Word words[kKeys], sample[1];
      own_keys.load_part(keys, passes.digits[first].part, words);
      OwnKeys<1, 1>(row_start, 0, 1).load_part(keys, passes.digits[first].part, sample);
      if (first == 0) {
        skipped = own_keys.left_out(keys, words);
        total_left_out += __popc(skipped & ~own_keys.missing());
      }
      to_ordinals(keys.order, words);
      to_ordinals(keys.order, sample);
      Word differs = 0;
      JB_UNROLL
      for (int i = 0; i < kKeys; ++i) differs |= skipped >> i & 1 ? 0 : words[i] ^ sample[0];
      JB_NO_UNROLL
      for (int pass = first; pass < first + part_passes; ++pass) {
        const Digit digit = passes.digits[pass];
        uint32_t* tally = tallies + pass * bins;
        if (!__any_sync(kAllLanes, digit_of(differs, digit))) {
          const int same = __reduce_add_sync(kAllLanes, __popc(~skipped));
          if (thread_index() % kWarpSize == 0) atomicAdd(tally + digit_of(sample[0], digit), same);
          continue;
        }
        needed |= 1u << pass;
        JB_UNROLL
        for (int i = 0; i < kKeys; ++i) {
          if (!(skipped >> i & 1)) atomicAdd(tally + digit_of(words[i], digit), 1);
        }
      }
    }
  }

  __shared__ Passes::RowState found;
  if (thread_index() == 0) found.needed = found.left_out = 0;
  __syncthreads();
  total_left_out = __reduce_add_sync(kAllLanes, total_left_out);
  if (thread_index() % kWarpSize == 0) {
    atomicOr(&found.needed, needed);
    atomicAdd(&found.left_out, total_left_out);
  }
  uint32_t* totals = passes.totals + int64_t{row} * passes.count * bins;
  JB_NO_UNROLL
  for (int i = thread_index(); i < passes.count * bins; i += kThreads) {
    if (tallies[i]) atomicAdd(totals + i, tallies[i]);
  }
  __syncthreads();
  if (thread_index() > 0) return;
  atomicOr(&passes.rows[row].needed, found.needed);
  atomicAdd(&passes.rows[row].left_out, found.left_out);
}

// How many keys with each of a pair of digits the earlier tiles have. A status has the two counts
// where the encoder's has its progress. This thread's lie `pitch` apart, up to its own.
template <int kBatch>
JB_DEVICE uint2 look_back_at_pair(uint64_t* status, int pitch, int predecessors) {
  const uint64_t row_start = TileStatus::of(TileStatus::kOfRowSoFar, {0, 0}).word;
  uint2 before = {0, 0};
  while (true) {
    TileStatus seen[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      seen[k].word =
          k < predecessors ? AtomicWord(status[-(k + 1) * pitch]).load(kRelaxed) : row_start;
    }
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (!seen[k].word) break;
      before.x += seen[k].progress().runs;
      before.y += seen[k].progress().tail;
      if (seen[k].scope() == TileStatus::kOfRowSoFar) return before;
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

template <class Word, bool kFloat, int kBatch = 4>
__global__ void __launch_bounds__(kThreads, sizeof(Word) == 4 ? 3 : 2)
    scatter_by_digit(const __grid_constant__ SortKeys keys, const __grid_constant__ Passes passes,
                     const __grid_constant__ Groups groups, int pass) {
  // Adding one of these to a slot of the tile gives its place in the sorted row.
  __shared__ uint32_t offsets[kMaxBins];
  __shared__ uint32_t ticket, kept_in_tile;
  Word* const tile_words = reinterpret_cast<Word*>(dynamic_shared());
  int32_t* const tile_places = reinterpret_cast<int32_t*>(tile_words + kTileKeys);

  uint32_t row = blockIdx.x;
  const int likely_tile = passes.tiles_per_row.take_digit(row);
  Passes::RowState& state = passes.rows[row];
  const Turn turn(passes, state.needed, pass);
  if (!turn.runs) return;
  const int kept = keys.length - state.left_out;
  const int64_t row_start = int64_t{row} * keys.length;
  const Word* const words_in = reinterpret_cast<const Word*>(passes.words[!turn.buffer]);
  const int32_t* const places_in = passes.places[!turn.buffer];
  if (thread_index() == 0) ticket = atomicAdd(state.tickets + pass, 1);
  // Some block that starts about now gets the ticket of this block's number.
  if (thread_index() == kWarpSize) {
    const int64_t start = row_start + likely_tile * kTileKeys;
    const int count = least(keys.length - likely_tile * kTileKeys, kTileKeys),
              key_bytes = keys.parts * keys.width;
    if (turn.is_first) prefetch_span(keys.data + start * key_bytes, count * key_bytes);
    if (turn.reads_words) prefetch_span(words_in + start, count * sizeof(Word));
    if (!turn.is_first && passes.gives_places)
      prefetch_span(places_in + start, count * sizeof(int32_t));
  }
  Ranker ranker(tile_words, passes.bin_pairs);
  __syncthreads();

  const int tile = ticket, column = tile * kTileKeys,
            count = least(keys.length - column, kTileKeys);
  const int64_t start = row_start + column;
  const Digit digit = passes.digits[pass];
  using Own = OwnKeys<kKeys, kWarpSize>;
  const Own own_keys(start, Ranker::position(0), count);
  Word words[kKeys];
  if (turn.reads_words) {
    own_keys.load(words_in, words);
  } else if (turn.is_first) {
    own_keys.load_part(keys, digit.part, words);
  } else {
    int32_t places[kKeys];
    own_keys.load(places_in, places);
    own_keys.fetch_part(keys, row_start, digit.part, words, [&](int i) { return places[i]; });
  }

  const uint32_t last_bin = 1u << digit.bits;
  const auto bin_of = [&](Word word) { return digit_of(keys.order.ordinal<kFloat>(word), digit); };
  JB_UNROLL
  for (int i = 0; i < kKeys; ++i) ranker.set_digit(i, bin_of(words[i]));
  // The slots past the row's end count as left out too. After the first pass, all those come last.
  const bool has_left_out =
      turn.is_first ? count < kTileKeys || kept < keys.length : kept - column < kTileKeys;
  if (has_left_out) {
    const uint32_t left_out =
        turn.is_first ? own_keys.left_out(keys, words)
                      : Own(start, Ranker::position(0), most(kept - column, 0)).missing();
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      if (left_out >> i & 1) ranker.set_digit(i, last_bin);
    }
  }
  ranker.count(digit.bits + has_left_out);

  // A thread takes a pair of bins: it scans their counts in the tile and their totals in the row.
  const int pair = thread_index(), tiles = passes.tiles_per_row.divisor;
  const bool has_pair = pair < passes.bin_pairs, is_awaited = has_pair && tile < tiles - 1;
  const int64_t table = (int64_t{row} * passes.count + pass) * passes.bin_pairs;
  uint64_t* const status =
      passes.statuses + table * (tiles - 1) + int64_t{tile} * passes.bin_pairs + pair;
  const uint2 totals =
      has_pair ? reinterpret_cast<const uint2*>(passes.totals)[table + pair] : uint2{0, 0};
  const uint32_t counts = ranker.pair_counts();
  const Progress own = {static_cast<int>(counts & 0xffff), static_cast<int>(counts >> 16)};
  if (is_awaited) publish(status, TileStatus::kOfTile, own);
  using Scan = cub::BlockScan<uint64_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scanning;
  uint64_t lower;
  Scan(scanning).ExclusiveSum(uint64_t{totals.x + totals.y} << 32 | Ranker::sum_of_halves(counts),
                              lower);
  const uint32_t lower_in_tile = static_cast<uint32_t>(lower), lower_in_row = lower >> 32;
  ranker.place_pair(counts, lower_in_tile);
  ranker.finish();
  __syncthreads();

  JB_UNROLL
  for (int i = 0; i < kKeys; ++i) tile_words[ranker.slot(i)] = words[i];
  if (passes.gives_places && turn.is_first) {
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i)
      tile_places[ranker.slot(i)] = uint32_t(column) + Ranker::position(i);
  } else if (passes.gives_places) {
    JB_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      if (i >= own_keys.count) break;
      __pipeline_memcpy_async(tile_places + ranker.slot(i),
                              places_in + own_keys.number + i * kWarpSize, sizeof(int32_t));
    }
  }
  if (has_pair) {
    const uint2 before = kBatch == 1 ? uint2{uint32_t(totals.x * (0.9f * tile / tiles)),
                                             uint32_t(totals.y * (0.9f * tile / tiles))}
                                     : look_back_at_pair<kBatch>(status, passes.bin_pairs, tile);
    if (is_awaited) {
      publish(status, TileStatus::kOfRowSoFar,
              {int(before.x) + own.runs, int(before.y) + own.tail});
    }
    offsets[2 * pair] = lower_in_row + before.x - lower_in_tile;
    offsets[2 * pair + 1] = lower_in_row + totals.x + before.y - (lower_in_tile + own.runs);
    if (pair == last_bin / 2) kept_in_tile = lower_in_tile + last_bin % 2 * own.runs;
    if (tile == 0 && passes.count == 1 && keys.are_groups) {
      int32_t* group_counts = groups.counts + int64_t{row} * groups.num_groups + 2 * pair;
      if (2 * pair < keys.limit) group_counts[0] = totals.x;
      if (2 * pair + 1 < keys.limit) group_counts[1] = totals.y;
    }
  }
  finish_spans();

  const int regular_slots = kept_in_tile;
  const auto for_each_slot = [&](auto write) {
#pragma unroll 4
    for (int slot = thread_index(); slot < count; slot += kThreads) {
      const Word word = tile_words[slot];
      write(slot, word, offsets[slot < regular_slots ? bin_of(word) : last_bin] + slot);
    }
  };
  Word* const words_out = reinterpret_cast<Word*>(passes.words[turn.buffer]) + row_start;
  int32_t* const places_out = passes.places[turn.buffer] + row_start;
  if (!passes.gives_places) {
    for_each_slot([&](int, Word word, uint32_t to) { words_out[to] = word; });
  } else if (turn.writes_words) {
    for_each_slot([&](int slot, Word word, uint32_t to) {
      words_out[to] = word, places_out[to] = tile_places[slot];
    });
  } else {
    for_each_slot([&](int slot, Word, uint32_t to) { places_out[to] = tile_places[slot]; });
  }
  if (turn.is_last && groups.inverse) {
    for_each_slot(
        [&](int slot, Word, uint32_t to) { groups.inverse[row_start + tile_places[slot]] = to; });
  }

  // The earlier passes have sorted the lower digits, so equal keys are now neighbours in the tile.
  if (!keys.are_groups || !turn.is_last || passes.count == 1) return;
#pragma unroll 4
  for (int slot = thread_index(); slot < regular_slots; slot += kThreads) {
    const Word key = tile_words[slot];
    count_stretch(groups.counts + int64_t{row} * groups.num_groups + key, slot,
                  slot == 0 || tile_words[slot - 1] != key,
                  slot == regular_slots - 1 || tile_words[slot + 1] != key);
  }
}

template <class Word>
void launch(const SortKeys& keys, const Passes& passes, const Groups& groups,
            const Stream& stream) {
  stream.launch<tally_digits<Word>, kThreads>(keys.rows * passes.tallies_per_row.divisor,
                                              passes.count * passes.bin_pairs * sizeof(uint2), keys,
                                              passes);
  const int shared_bytes = kTileKeys * (sizeof(Word) + passes.gives_places * sizeof(int32_t));
  static_assert(Ranker::counter_bytes(kMaxBins / 2) <= kTileKeys * sizeof(Word));
  visit_flag(keys.order.equality.is_float, [&]<bool kFloat>(std::bool_constant<kFloat>) {
    for (int pass = 0; pass < passes.count; ++pass) {
      if (tunable("LB", 0) == 1)
        stream.launch<scatter_by_digit<uint32_t, false, 1>, kThreads>(
            keys.rows * passes.tiles_per_row.divisor, shared_bytes, keys, passes, groups, pass);
      else if (tunable("LB", 0) == 12)
        stream.launch<scatter_by_digit<uint32_t, false, 12>, kThreads>(
            keys.rows * passes.tiles_per_row.divisor, shared_bytes, keys, passes, groups, pass);
      else
        stream.launch<scatter_by_digit<Word, kFloat>, kThreads>(
            keys.rows * passes.tiles_per_row.divisor, shared_bytes, keys, passes, groups, pass);
    }
  });
}

}  // namespace

void launch_passes(const SortKeys& keys, const Passes& passes, const Groups& groups,
                   const Stream& stream) {
  stream.clear(passes.rows, passes.cleared_bytes);
  // A single pass copies its totals to the counts, as far as keys can reach.
  if (keys.are_groups && (passes.count > 1 || keys.limit < uint32_t(groups.num_groups))) {
    stream.clear(groups.counts, keys.rows * groups.num_groups * sizeof(int32_t));
  }
  keys.word_bytes() == 4 ? launch<uint32_t>(keys, passes, groups, stream)
                         : launch<uint64_t>(keys, passes, groups, stream);
}

}  // namespace baracuda::cuda
