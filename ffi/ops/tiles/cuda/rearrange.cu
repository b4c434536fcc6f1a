// flip and repeat on CUDA.
//
// A block copies a tile to shared memory, rearranges it there, and writes it to each place in its
// group of copies. So global memory is read and written in long spans, whatever the shape, and the
// source is read once for many copies.
//
// `rearrange_bands` is for single bytes, where working out each one's source would cost more than
// moving it. It cuts the tile into *bands* that are all rearranged alike, and works that out once.
// `exchange_tiles` flips in place.

#include "cuda/destination.cuh"
#include "cuda/staging.cuh"
#include "cuda/stream.h"
#include "ops/tiles/rearrange.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 128;

// Rearranges a staged tile into `out`: the map gives each position there its source.
//
// Neighbouring threads make neighbouring words, which keeps them on different banks. A warp's words
// are contiguous, so that no more than one warp works past the end.
template <class Unit, bool kBanded = false>
JB_DEVICE void gather(const RearrangePlan& plan, const Tile& tile, const std::byte* staged,
                      std::byte* out) {
  constexpr int kPerWord = most<int>(4 / sizeof(Unit), 1);
  constexpr int kWords = sizeof(Unit) > 4 ? 2 : 4;
  constexpr int kStride = kWarpSize * kPerWord;
  const Unit* source = reinterpret_cast<const Unit*>(staged);
  const uint32_t correction = plan.map_correction(tile), last = tile.small.size - 1;
  const int size = kBanded ? plan.bands.size : tile.big.size;

  const int warp = threadIdx.x / kWarpSize;
  JB_NO_UNROLL
  for (int first = warp * kWords * kStride + lane() * kPerWord; first < size;
       first += kWords * kThreads * kPerWord) {
    uint32_t offsets[kWords * kPerWord];
    plan.map.apply(
        first, [](int i) { return i / kPerWord * kStride + i % kPerWord; }, correction, offsets);
    // The last band may be written past the end of the tile.
    JB_UNROLL
    for (int band = 0; band < (kBanded ? Bands::kMaxCount : 1); ++band) {
      if (band > 0 && band >= plan.bands.count) break;
      const int shift = band * plan.bands.source_stride;
      Pack<Unit, kPerWord> words[kWords];
      JB_UNROLL
      for (int i = 0; i < kWords * kPerWord; ++i) {
        words[i / kPerWord][i % kPerWord] = source[least(offsets[i] + shift, last)];
      }
      std::byte* to = out + (band * plan.bands.pitch + first * int{sizeof(Unit)});
      JB_UNROLL
      for (int i = 0; i < kWords; ++i) {
        if (first + i * kStride < size) store(to + i * kStride * sizeof(Unit), words[i]);
      }
    }
  }
}

template <class Unit>
JB_DEVICE const std::byte* start_tile(const RearrangePlan& plan, Stretch place, std::byte* stage) {
  return start_span<kThreads>({plan.source, plan.source_bytes},
                              plan.source + place.start * sizeof(Unit), place.size * sizeof(Unit),
                              stage);
}

template <class Unit>
JB_DEVICE void store_tile(const RearrangePlan& plan, Stretch place, const std::byte* from) {
  store_span<kThreads>(plan.result + place.start * sizeof(Unit), from, place.size * sizeof(Unit));
}

template <class Unit>
__global__ void __launch_bounds__(kThreads)
    rearrange_tiles(const __grid_constant__ RearrangePlan plan) {
  uint32_t number = blockIdx.x;
  const uint32_t first_copy = plan.groups.count.take_digit(number) * plan.groups.size;
  const Tile tile = plan.tiling.tile(number);
  const std::byte* ready = start_tile<Unit>(plan, tile.small, dynamic_shared());
  finish_spans();

  if (!plan.map.is_identity()) {
    std::byte* out = dynamic_shared() + stage_bytes(plan.tiling.max_small * sizeof(Unit));
    gather<Unit>(plan, tile, ready, out);
    ready = out;
    __syncthreads();
  }
  const uint32_t end = least(first_copy + plan.groups.size, plan.tiling.num_copies);
  JB_NO_UNROLL
  for (uint32_t copy = first_copy; copy < end; ++copy) {
    store_tile<Unit>(plan, plan.tiling.copy(tile, copy), ready);
  }
}

__global__ void __launch_bounds__(kThreads)
    rearrange_bands(const __grid_constant__ RearrangePlan plan) {
  const Tile tile = plan.tiling.tile(blockIdx.x);
  const std::byte* staged = start_tile<uint8_t>(plan, tile.small, dynamic_shared());
  finish_spans();
  std::byte* out = dynamic_shared() + stage_bytes(plan.tiling.max_small);
  gather<uint8_t, true>(plan, tile, staged, out);
  __syncthreads();
  JB_NO_UNROLL
  for (uint32_t number = 0; number < plan.tiling.num_copies; ++number) {
    const Stretch copy = plan.tiling.copy(tile, number);
    const std::byte* band = out;
    JB_NO_UNROLL
    for (int done = 0; done < copy.size; done += plan.bands.size, band += plan.bands.pitch) {
      store_tile<uint8_t>(plan, {copy.start + done, least(plan.bands.size, copy.size - done)},
                          band);
    }
  }
}

// The flip in place: of a tile and its mirror image, the earlier one's block does both.
template <class Unit>
__global__ void __launch_bounds__(kThreads)
    exchange_tiles(const __grid_constant__ RearrangePlan plan) {
  const Tile tile = plan.tiling.tile(blockIdx.x);
  if (tile.big.start > tile.small.start) return;
  const bool is_own_mirror = tile.big.start == tile.small.start;
  const int stage = stage_bytes(plan.tiling.max_big * sizeof(Unit));
  std::byte *first = dynamic_shared(), *second = first + stage, *third = second + stage;

  const std::byte* mirror = start_tile<Unit>(plan, tile.small, first);
  const std::byte* own = is_own_mirror ? mirror : start_tile<Unit>(plan, tile.big, second);
  finish_spans();
  gather<Unit>(plan, tile, mirror, third);
  __syncthreads();
  store_tile<Unit>(plan, tile.big, third);
  if (is_own_mirror) return;
  gather<Unit>(plan, tile, own, first);
  __syncthreads();
  store_tile<Unit>(plan, tile.small, first);
}

}  // namespace

void run(const RearrangePlan& plan, const Stream& stream) {
  const int small = stage_bytes(plan.tiling.max_small * plan.unit_bytes);
  const int big = stage_bytes(plan.tiling.max_big * plan.unit_bytes);
  visit_width(plan.unit_bytes, [&]<class Unit>(Unit) {
    switch (plan.kernel) {
      case RearrangePlan::Kernel::kRearrangeTiles:
        return stream.launch<rearrange_tiles<Unit>, kThreads>(
            plan.num_blocks, most(small + (plan.map.is_identity() ? 0 : big), plan.reserved_bytes),
            plan);
      case RearrangePlan::Kernel::kRearrangeBands:
        return stream.launch<rearrange_bands, kThreads>(
            plan.num_blocks, small + stage_bytes(plan.bands.count * plan.bands.pitch), plan);
      case RearrangePlan::Kernel::kExchangeTiles:
        return stream.launch<exchange_tiles<Unit>, kThreads>(plan.num_blocks, 3 * big, plan);
      default:
        no_such_kernel();
    }
  });
}

}  // namespace baracuda::cuda
