// flip and repeat on the CPU.
//
// Each tile is rearranged into a buffer that stays in the cache, and copied from there to all its
// places. Long rows take a loop each. Any other pattern is the same in every tile, so it is worked
// out once, as a list of byte shuffles.

#include "ops/tiles/rearrange.h"

#include <array>

#include "cpu/threads.h"

#ifdef __SSSE3__
#include <tmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace baracuda::cpu {
namespace {

// Shuffles read and write whole vectors, which may reach past the tile.
struct alignas(64) Buffer {
  std::byte bytes[kRearrangeTileBytes + kVectorBytes];
};

// Makes up to a vector of output from one vector of input.
struct Shuffle {
  std::array<uint8_t, kVectorBytes> pattern;
  int from, to;

  void apply(const std::byte* source, std::byte* tile) const {
#ifdef __SSSE3__
    const auto load = [](const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); };
    _mm_storeu_si128(reinterpret_cast<__m128i*>(tile + to),
                     _mm_shuffle_epi8(load(source + from), load(pattern.data())));
#elif defined(__aarch64__)
    vst1q_u8(reinterpret_cast<uint8_t*>(tile + to),
             vqtbl1q_u8(vld1q_u8(reinterpret_cast<const uint8_t*>(source + from)),
                        vld1q_u8(pattern.data())));
#else
    for (int i = 0; i < kVectorBytes; ++i) tile[to + i] = source[from + pattern[i]];
#endif
  }
};

std::vector<Shuffle> list_shuffles(const RearrangePlan& plan) {
  const int unit = plan.unit_bytes, per_vector = kVectorBytes / unit, size = plan.tiling.max_big;
  std::vector<int> source(size);
  for (int i = 0; i < size; ++i) source[i] = static_cast<int>(plan.map(i));

  std::vector<Shuffle> shuffles;
  for (int begin = 0, end; begin < size; begin = end) {
    int low = source[begin], high = low;
    for (end = begin + 1; end < least(begin + per_vector, size); ++end) {
      if (most(high, source[end]) - least(low, source[end]) >= per_vector) break;
      low = least(low, source[end]);
      high = most(high, source[end]);
    }
    Shuffle& shuffle = shuffles.emplace_back(Shuffle{{}, low * unit, begin * unit});
    for (int i = begin, byte = 0; i < end; ++i) {
      for (int k = 0; k < unit; ++k)
        shuffle.pattern[byte++] = uint8_t((source[i] - low) * unit + k);
    }
  }
  return shuffles;
}

void shuffle_tile(const RearrangePlan& plan, std::span<const Shuffle> shuffles, const Tile& tile,
                  std::byte* out) {
  const int unit = plan.unit_bytes;
  Buffer source;
  memcpy(source.bytes - plan.map_correction(tile) * unit, plan.source + tile.small.start * unit,
         tile.small.size * unit);
  for (const Shuffle& shuffle : shuffles) shuffle.apply(source.bytes, out);
}

template <class Unit>
void gather_units(const RearrangePlan& plan, const Tile& tile, Unit* __restrict out) {
  const Unit* source = reinterpret_cast<const Unit*>(plan.source) + tile.small.start;
  const int stride = plan.map.inner_stride(), correction = plan.map_correction(tile);
  for (int start = 0; start < tile.big.size; start += plan.row_length) {
    const Unit* __restrict row = source + (static_cast<int>(plan.map(start)) + correction);
    const ptrdiff_t length = least(plan.row_length, tile.big.size - start);
    if (stride > 0) {
      memcpy(out + start, row, length * sizeof(Unit));
    } else if (stride < 0) {
      for (ptrdiff_t i = 0; i < length; ++i) out[start + i] = row[-i];
    } else {
      std::fill_n(out + start, length, *row);
    }
  }
}

void gather_tile(const RearrangePlan& plan, const Tile& tile, std::byte* out) {
  visit_width(plan.unit_bytes,
              [&]<class Unit>(Unit) { gather_units(plan, tile, reinterpret_cast<Unit*>(out)); });
}

const std::byte* source_of(const RearrangePlan& plan, const Tile& tile) {
  return plan.source + tile.small.start * plan.unit_bytes;
}

void store(const RearrangePlan& plan, const std::byte* rearranged, Stretch place) {
  memcpy(plan.result + place.start * plan.unit_bytes, rearranged, place.size * plan.unit_bytes);
}

void store_copies(const RearrangePlan& plan, const std::byte* rearranged, const Tile& tile,
                  uint32_t group) {
  const uint32_t end = least((group + 1) * plan.groups.size, plan.tiling.num_copies);
  for (uint32_t copy = group * plan.groups.size; copy < end; ++copy) {
    store(plan, rearranged, plan.tiling.copy(tile, copy));
  }
}

// Calls `visit(tile, group)` for each group of each tile's copies.
template <class Visit>
void for_each_block(const RearrangePlan& plan, const Threads& threads, Visit visit) {
  const int64_t block_bytes = int64_t{plan.groups.size} * plan.tiling.max_big * plan.unit_bytes;
  threads.for_each(plan.num_blocks, block_bytes, [&](int64_t block) {
    auto number = static_cast<uint32_t>(block);
    const uint32_t group = plan.groups.count.take_digit(number);
    visit(plan.tiling.tile(number), group);
  });
}

void copy_tiles(const RearrangePlan& plan, const Threads& threads) {
  for_each_block(plan, threads, [&](const Tile& tile, uint32_t group) {
    store_copies(plan, source_of(plan, tile), tile, group);
  });
}

void gather_rows(const RearrangePlan& plan, const Threads& threads) {
  for_each_block(plan, threads, [&](const Tile& tile, uint32_t group) {
    if (plan.tiling.num_copies == 1)
      return gather_tile(plan, tile, plan.result + tile.big.start * plan.unit_bytes);
    Buffer buffer;
    gather_tile(plan, tile, buffer.bytes);
    store_copies(plan, buffer.bytes, tile, group);
  });
}

void shuffle_tiles(const RearrangePlan& plan, const Threads& threads) {
  const std::vector<Shuffle> shuffles = list_shuffles(plan);
  for_each_block(plan, threads, [&](const Tile& tile, uint32_t group) {
    Buffer buffer;
    shuffle_tile(plan, shuffles, tile, buffer.bytes);
    store_copies(plan, buffer.bytes, tile, group);
  });
}

// The flip in place: of a tile and its mirror image, the earlier one's block does both.
void exchange_tiles(const RearrangePlan& plan, const Threads& threads) {
  const auto shuffles = plan.row_length > 0 ? std::vector<Shuffle>() : list_shuffles(plan);
  const auto rearrange = [&](const Tile& tile, Buffer& out) {
    plan.row_length > 0 ? gather_tile(plan, tile, out.bytes)
                        : shuffle_tile(plan, shuffles, tile, out.bytes);
  };
  for_each_block(plan, threads, [&](const Tile& tile, uint32_t) {
    if (tile.big.start > tile.small.start) return;
    Buffer own, mirrored;
    rearrange(tile, own);
    if (tile.big.start < tile.small.start) {
      rearrange({tile.small, tile.big}, mirrored);
      store(plan, mirrored.bytes, tile.small);
    }
    store(plan, own.bytes, tile.big);
  });
}

}  // namespace

void run(const RearrangePlan& plan, const Threads& threads) {
  switch (plan.kernel) {
    case RearrangePlan::Kernel::kCopyTiles:
      return copy_tiles(plan, threads);
    case RearrangePlan::Kernel::kGatherRows:
      return gather_rows(plan, threads);
    case RearrangePlan::Kernel::kShuffleTiles:
      return shuffle_tiles(plan, threads);
    case RearrangePlan::Kernel::kExchangeTiles:
      return exchange_tiles(plan, threads);
    default:
      no_such_kernel();
  }
}

}  // namespace baracuda::cpu
