// `group_by` of short rows on CUDA, and their `unique` where the network will not do. A block sorts
// a tile of whole rows and writes its results, so global memory sees the keys once.

#include "cuda/encode_span.cuh"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/tile_sorter.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kElementThreads;
static_assert(kMaxShortSort <= kElementTileKeys);

// Scattering an inverse is quick in shared memory, from where this copies it.
template <class Word>
JB_DEVICE void write_inverse(const TileSorter<Word>& tile, int32_t* inverse) {
  __syncthreads();
#pragma unroll 4
  for (int i = thread_index(); i < tile.count; i += kThreads)
    inverse[tile.start + i] = tile.scratch()[i];
}

__global__ void __launch_bounds__(kThreads, 4)
    group_packed_rows(const __grid_constant__ SortKeys keys, const __grid_constant__ Groups groups,
                      Divider by_length) {
  const TileSorter<uint32_t> tile(keys, by_length);
  const int lane = thread_index() % kWarpSize;
#pragma unroll 4
  for (int i = thread_index(); i - lane < tile.count; i += kThreads) {
    // A key out of range differs from all groups.
    const auto key_at = [&](int i) { return tile.is_left_out(i) ? ~0u : tile.ordinal(i); };
    const uint32_t key = key_at(least(i, tile.count - 1));
    uint32_t previous = __shfl_up_sync(kAllLanes, key, 1),
             next = __shfl_down_sync(kAllLanes, key, 1);
    if (i >= tile.count) continue;
    uint32_t row = i;
    const int column = by_length.take_digit(row);
    const bool starts_row = column == 0, ends_row = column == keys.length - 1;
    if (lane == 0 && !starts_row) previous = key_at(i - 1);
    if (lane == kWarpSize - 1 && !ends_row) next = key_at(i + 1);
    groups.order[tile.start + i] = tile.position(i) - (i - column);
    if (key == ~0u) continue;
    count_stretch(groups.counts + (tile.first_row + row) * groups.num_groups + key, column,
                  starts_row || previous != key, ends_row || next != key);
  }
  if (!groups.inverse) return;
  __syncthreads();
#pragma unroll 4
  for (int i = thread_index(); i < tile.count; i += kThreads) {
    tile.scratch()[tile.position(i)] = i - by_length.divide(i) * keys.length;
  }
  write_inverse(tile, groups.inverse);
}

// A sorted tile, as the `Source` of `encode_span`.
template <class Word>
struct SortedTile {
  const Encoding& encoding;
  const TileSorter<Word>& tile;

  JB_DEVICE bool is_valid(int i, int /*column*/) const { return !tile.is_left_out(i); }

  JB_DEVICE bool equals_previous(int i) const {
    const Word ordinal = tile.ordinal(i);
    if (ordinal != tile.ordinal(i - 1) || encoding.key_order().is_unequal(ordinal)) return false;
    return encoding.parts == 1 || have_equal_parts(encoding, tile.start + tile.position(i),
                                                   tile.start + tile.position(i - 1));
  }

  JB_DEVICE int place(int i, int column) const { return tile.position(i) - (i - column); }

  JB_DEVICE void copy_key(int i, int64_t slot) const {
    const int64_t first = (tile.start + tile.position(i)) * encoding.parts;
    set_value(encoding, slot, [&]<class T>(T, int part) {
      return reinterpret_cast<const T*>(encoding.keys)[first + part];
    });
  }

  JB_DEVICE void set_inverse(int row, int place, int slot) const {
    tile.scratch()[row * encoding.length + place] = slot;
  }

  __device__ __noinline__ static bool have_equal_parts(const Encoding& encoding, int64_t a,
                                                       int64_t b) {
    bool is_equal = true;
    visit_width<8>(encoding.key_bytes(), [&]<class T>(T) {
      const T* keys = reinterpret_cast<const T*>(encoding.keys);
      JB_NO_UNROLL
      for (int part = 1; part < encoding.parts; ++part) {
        is_equal &= encoding.key_order().are_equal<Word>(keys[a * encoding.parts + part],
                                                         keys[b * encoding.parts + part]);
      }
    });
    return is_equal;
  }
};

template <class Word>
__global__ void __launch_bounds__(kThreads, sizeof(Word) == 4 ? 4 : 3)
    sort_packed_by_digits(const __grid_constant__ SortKeys keys,
                          const __grid_constant__ Encoding encoding) {
  const TileSorter<Word> tile(keys, encoding.by_length);
  encode_span(encoding, {tile.first_row, 0, tile.count}, SortedTile<Word>{encoding, tile},
              [](auto) { return Progress{0, 0}; });
  if (encoding.inverse) write_inverse(tile, encoding.inverse);
}

}  // namespace

void launch_packed_rows(const GroupPlan& plan, const Stream& stream) {
  using Sorter = TileSorter<uint32_t>;
  const SortKeys& keys = plan.keys;
  stream.clear(plan.groups.counts, keys.rows * plan.groups.num_groups * sizeof(int32_t));
  stream.launch<group_packed_rows, kThreads>(
      ceil_div(keys.rows, Sorter::rows_per_tile(keys.length)), Sorter::kSharedBytes, keys,
      plan.groups, Divider(keys.length));
}

void launch_packed_rows(const SortPlan& plan, const Stream& stream) {
  const auto launch = [&]<class Word>(Word) {
    stream.launch<sort_packed_by_digits<Word>, kThreads>(
        ceil_div(plan.rows, TileSorter<Word>::rows_per_tile(plan.length)),
        TileSorter<Word>::kSharedBytes, plan.sort_keys(), static_cast<const Encoding&>(plan));
  };
  plan.key_bytes() == 8 ? launch(uint64_t{}) : launch(uint32_t{});
  launch_pad_slots(plan, stream);
}

}  // namespace baracuda::cuda
