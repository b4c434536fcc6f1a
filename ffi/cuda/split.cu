// The kernels of a `Split`.
//
// One tallies the keys of each tile by bin, and one scans the tallies across the tiles. The third
// sorts each tile, and writes its stretch of each bin. So no tile waits for another, as they do in
// a pass of the radix sort.

#include "cuda/bucket_chunks.cuh"
#include "cuda/counting_sort.cuh"
#include "cuda/own_keys.cuh"
#include "cuda/split.h"
#include "cuda/staging.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 512, kEach = (1 << Split::kMaxTileBits) / kThreads;
using Sort = CountingSort<kThreads, kEach>;
constexpr int kMaxSharedBytes =
    Sort::shared_words(kThreads * kEach, Split::kMaxBins) * sizeof(uint32_t);

// Some consecutive keys of a slab, which lie in one bucket if the split has them.
struct Tile : BucketChunk {
  uint32_t slab;
  int number;

  JB_DEVICE Tile(const Split& split, uint32_t block) : slab(block) {
    number = split.tiles_per_slab.take_digit(slab);
    if (split.is_second) {
      find<kThreads, Split::kMaxBins>(split.buckets, slab, number);
      return;
    }
    bucket = bucket_begin = first_chunk = 0;
    end_chunk = split.tiles_per_slab.divisor;
    begin = number << split.tile_bits;
    count = std::clamp<int>(split.length_of(slab) - begin, 0, 1 << split.tile_bits);
  }

  // Once scanned, the keys of a bin before one of the slab's tiles. Until then, those of the tile
  // before.
  JB_DEVICE uint32_t& tally(const Split& split, uint32_t bin, int tile) const {
    const uint32_t in_batch = slab * split.tiles_per_slab.divisor + tile;
    return split.tallies[int64_t{bin / Split::kBinsTogether} * split.tallies_pitch() + in_batch]
        .word[bin % Split::kBinsTogether];
  }
};

// The keys that are left out go to the last bin.
JB_DEVICE uint32_t in_range(const Split& split, uint32_t key) {
  return key < split.keys.limit ? key : split.last_key;
}

__global__ void __launch_bounds__(kThreads, 3) tally_tiles(const __grid_constant__ Split split) {
  constexpr int kBatch = 16;
  // The last takes the keys that the tile lacks.
  __shared__ uint32_t tallies[Split::kMaxBins + 1];
  // Backwards, so that the cache is left with the keys that are sorted first.
  const Tile tile(split, gridDim.x - 1 - blockIdx.x);
  for (int bin = thread_index(); bin < split.bins; bin += kThreads) tallies[bin] = 0;
  __syncthreads();
  JB_NO_UNROLL
  for (int first = 0; first < tile.count; first += kBatch * kThreads) {
    const OwnKeys<kBatch> own_keys(split.start_of(tile.slab) + tile.begin + first, thread_index(),
                                   tile.count - first, kThreads);
    uint32_t keys[kBatch];
    own_keys.load(split.keys.data, split.keys.width, keys);
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t bin = in_range(split, keys[i]) >> split.shift;
      atomicAdd(tallies + (i < own_keys.count ? bin : split.bins), 1);
    }
  }
  __syncthreads();
  for (int bin = thread_index(); bin < round_up(split.bins, Split::kBinsTogether); bin += kThreads)
    tile.tally(split, bin, tile.number + 1) = bin < split.bins ? tallies[bin] : 0;
}

// A block turns some bins' tallies into their running sums, which may wrap. It goes on from slab to
// slab, since only differences are used.
__global__ void __launch_bounds__(kThreads) scan_tiles(Vector* tallies, uint32_t pitch) {
  constexpr int kBatch = 4, kBins = Split::kBinsTogether;
  tallies += int64_t{blockIdx.x} * pitch;
  Vector earlier = {};
  JB_NO_UNROLL
  for (uint32_t done = 0; done + 1 < pitch; done += kBatch * kThreads) {
    const uint32_t first = done + kBatch * thread_index();
    Vector own[kBatch];
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i)
      own[i] = first + i + 1 < pitch ? tallies[first + i + 1] : Vector{};
    uint32_t sums[kBins];
    JB_UNROLL
    for (int bin = 0; bin < kBins; ++bin) {
      JB_UNROLL
      for (int i = 1; i < kBatch; ++i) own[i].word[bin] += own[i - 1].word[bin];
      sums[bin] = own[kBatch - 1].word[bin];
    }
    Scanned scanned[kBins];
    scan_sums<kThreads>(sums, scanned);
    JB_UNROLL
    for (int bin = 0; bin < kBins; ++bin) {
      JB_UNROLL
      for (Vector& each : own) each.word[bin] += earlier.word[bin] + scanned[bin].before;
      earlier.word[bin] += scanned[bin].total;
    }
    JB_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (first + i + 1 < pitch) tallies[first + i + 1] = own[i];
    }
    __syncthreads();
  }
  if (thread_index() == 0) tallies[0] = {};
}

// Writes where the tile's keys of each bin go in the slab. A bucket's first tile also writes its
// totals, and that of a slab where the buckets start.
JB_DEVICE void find_starts(const Split& split, const Tile& tile, uint32_t* starts) {
  uint32_t lower = tile.bucket_begin;
  JB_NO_UNROLL
  for (int bin = thread_index(); bin - thread_index() < split.bins; bin += kThreads) {
    uint32_t earlier = 0, total = 0;
    if (bin < split.bins) {
      const uint32_t before_bucket = tile.tally(split, bin, tile.first_chunk);
      earlier = tile.tally(split, bin, tile.number) - before_bucket;
      total = tile.tally(split, bin, tile.end_chunk) - before_bucket;
    }
    const Scanned scanned = scan_sum<kThreads>(total);
    const uint32_t start = replace(lower, lower + scanned.total) + scanned.before;
    if (bin < split.bins) starts[bin] = start + earlier;
    if (bin < split.bins && tile.number == tile.first_chunk) {
      if (split.low_bits > 0) {
        split.buckets.starts_of(tile.slab)[bin + 1] = start + total;
        if (bin == 0) split.buckets.starts_of(tile.slab)[0] = 0;
      } else if (const int group = tile.bucket * split.bins + bin; group < split.counted) {
        split.counts[int64_t{tile.slab} * split.num_groups + group] = total;
      }
    }
    __syncthreads();
  }
}

// A first split's entry has a key's position between its high and its low bits, unless those are
// set aside. The words that it writes are the second's entries.
JB_DEVICE void to_entries(const Split& split, const Sort& sort, uint16_t* aside,
                          uint32_t (&keys)[kEach]) {
  const uint32_t low_mask = (1u << split.low_bits) - 1;
  if (split.sets_low_bits_aside) {
    return sort.for_each_step([&](int i) {
      const uint32_t key = in_range(split, keys[i]);
      aside[sort.position(i)] = key & low_mask;
      keys[i] = (key >> split.low_bits << split.tile_bits) + sort.position(i);
    });
  }
  // Products run beside the integer units, which shifts would keep busy.
  const uint32_t key_factor = uniform(1 << split.tile_bits), low_factor = uniform(1 - key_factor);
  const uint32_t first = sort.position(0) << split.low_bits,
                 step = uniform(kWarpSize << split.low_bits);
  sort.for_each_step([&](int i) {
    const uint32_t key = in_range(split, keys[i]);
    keys[i] = key * key_factor + ((key & low_mask) * low_factor + (first + i * step));
  });
}

JB_INLINE int sort_bytes(const Split& split) {
  return Sort::shared_words(1 << split.tile_bits, split.bins) * sizeof(uint32_t);
}

__global__ void __launch_bounds__(kThreads, 2)
    split_tiles(const __grid_constant__ Split split, int32_t* inverse) {
  const Tile tile(split, blockIdx.x);
  const int low_bits = split.sets_low_bits_aside ? 0 : split.low_bits;
  const int place_bits = split.is_second ? split.shift : split.tile_bits;
  const Sort sort(reinterpret_cast<uint32_t*>(dynamic_shared()), tile.count, split.bins,
                  place_bits + low_bits);
  uint16_t* const aside = reinterpret_cast<uint16_t*>(dynamic_shared() + sort_bytes(split));
  const int64_t start = split.start_of(tile.slab) + tile.begin;
  if (thread_index() == kThreads - 1)
    prefetch_span(split.keys.data + start * split.keys.width, tile.count * split.keys.width);
  // Adding its bin's to a slot will give its place in the sorted slab.
  uint32_t* const offsets = sort.spare();
  find_starts(split, tile, offsets);
  if (tile.count == 0) return;

  uint32_t entries[kEach];
  OwnKeys<kEach>(start, sort.position(0), sort.end_of_warp(), kWarpSize)
      .load(split.keys.data, split.keys.width, entries);
  if (!split.is_second) to_entries(split, sort, aside, entries);
  sort.count(entries, [&](int bin, uint32_t slot, uint32_t) { offsets[bin] -= slot; });

  const uint32_t first_place = split.is_second ? 0 : tile.begin,
                 place_mask = (1u << place_bits) - 1;
  const auto place = [&](uint32_t entry) { return first_place + (entry >> low_bits & place_mask); };
  const auto placed = [&](uint32_t entry, uint32_t slot) {
    inverse[int64_t{tile.slab} * split.keys.length + place(entry)] =
        offsets[sort.bin_of(entry)] + slot;
  };
  sort.place(entries, inverse, placed);
  __syncthreads();
  uint32_t* const words = pinned(split.sorted + split.start_of(afresh(tile.slab)));
  const uint32_t word_factor = uniform(1 << split.place_bits);
  const auto write = [&](auto low_bits_of) {
    sort.finish(inverse, placed, [&](uint32_t entry, uint32_t slot) {
      words[offsets[sort.bin_of(entry)] + slot] = low_bits_of(entry) * word_factor + place(entry);
    });
  };
  if (split.sets_low_bits_aside)
    return write([&](uint32_t entry) { return aside[entry & place_mask]; });
  write([&](uint32_t entry) { return entry & ((1u << low_bits) - 1); });
}

}  // namespace

void launch_split(const Split& split, int32_t* inverse, const Stream& stream) {
  const int64_t tiles = split.slabs() * split.tiles_per_slab.divisor;
  stream.launch<tally_tiles, kThreads>(tiles, 0, split);
  stream.launch<scan_tiles, kThreads>(ceil_div(split.bins, Split::kBinsTogether), 0, split.tallies,
                                      split.tallies_pitch());
  const int aside_bytes = split.sets_low_bits_aside ? sizeof(uint16_t) << split.tile_bits : 0;
  stream.launch<split_tiles, kThreads, kMaxSharedBytes>(tiles, sort_bytes(split) + aside_bytes,
                                                        split, inverse);
}

}  // namespace baracuda::cuda
