// flip and repeat on the CPU.
//
// Each tile is rearranged into a buffer that stays in the cache, and copied from there to all its
// places. Long rows take a loop each. Any other pattern is the same in every tile, so it is worked
// out once, as a list of byte shuffles.

#include <array>

#include "cpu/kernels.h"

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

std::vector<Shuffle> plan_shuffles(const RearrangePlan& plan) {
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
void gather_rows(const RearrangePlan& plan, const Tile& tile, Unit* __restrict out) {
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

class Rearranger {
 public:
  explicit Rearranger(const RearrangePlan& plan) : plan_(plan) {
    if (plan.row_length == 0 && !plan.map.is_identity()) shuffles_ = plan_shuffles(plan);
  }

  void run_block(uint32_t block) const {
    const uint32_t first_copy = plan_.groups.count.take_digit(block) * plan_.groups.size;
    const Tile tile = plan_.tiling.tile(block);
    if (plan_.in_place) return exchange(tile);

    if (plan_.tiling.num_copies == 1 && plan_.row_length > 0) {
      return gather(tile, plan_.result + tile.big.start * plan_.unit_bytes);
    }
    Buffer buffer;
    const std::byte* rearranged = plan_.source + tile.small.start * plan_.unit_bytes;
    if (!plan_.map.is_identity()) {
      gather(tile, buffer.bytes);
      rearranged = buffer.bytes;
    }
    const uint32_t end = least(first_copy + plan_.groups.size, plan_.tiling.num_copies);
    for (uint32_t copy = first_copy; copy < end; ++copy) {
      store(rearranged, plan_.tiling.copy(tile, copy));
    }
  }

 private:
  void gather(const Tile& tile, std::byte* out) const {
    if (plan_.map.is_identity()) {
      const int unit = plan_.unit_bytes;
      memcpy(out, plan_.source + tile.small.start * unit, tile.small.size * unit);
    } else if (plan_.row_length == 0) {
      shuffle_tile(plan_, shuffles_, tile, out);
    } else {
      visit_width(plan_.unit_bytes, [&]<class Unit>(Unit) {
        gather_rows(plan_, tile, reinterpret_cast<Unit*>(out));
      });
    }
  }

  void store(const std::byte* rearranged, Stretch place) const {
    memcpy(plan_.result + place.start * plan_.unit_bytes, rearranged,
           place.size * plan_.unit_bytes);
  }

  void exchange(const Tile& tile) const {
    if (tile.big.start > tile.small.start) return;  // The mirror image's block does both.
    Buffer own, mirrored;
    gather(tile, own.bytes);
    if (tile.big.start < tile.small.start) {
      gather({tile.small, tile.big}, mirrored.bytes);
      store(mirrored.bytes, tile.small);
    }
    store(own.bytes, tile.big);
  }

  const RearrangePlan& plan_;
  std::vector<Shuffle> shuffles_;
};

}  // namespace

void run(const RearrangePlan& plan, const Threads& threads) {
  if (plan.num_blocks == 0) return;
  const Rearranger rearranger(plan);
  const int64_t block_bytes = int64_t{plan.groups.size} * plan.tiling.max_big * plan.unit_bytes;
  threads.for_each(plan.num_blocks, block_bytes,
                   [&](int64_t block) { rearranger.run_block(static_cast<uint32_t>(block)); });
}

}  // namespace baracuda::cpu
