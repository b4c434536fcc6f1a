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

JB_INLINE bool are_counted_locally(const SortKeys& keys, const Groups& groups) {
  using Sorter = TileSorter<uint32_t>;
  return int64_t{Sorter::rows_per_tile(keys.length)} * groups.num_groups <= Sorter::kSpareWords;
}

__global__ void __launch_bounds__(kThreads, 4)
    group_packed_rows(const __grid_constant__ SortKeys keys, const __grid_constant__ Groups groups,
                      Divider by_length) {
  const TileSorter<uint32_t> tile(keys, by_length);
  // Counts that fit are made in shared memory. The others start as zeros.
  const int local_counts = are_counted_locally(keys, groups) ? tile.rows * groups.num_groups : 0;
  int32_t* const counts = groups.counts + tile.first_row * groups.num_groups;
  for (int i = thread_index(); i < local_counts; i += kThreads) tile.spare()[i] = 0;
  __syncthreads();
#pragma unroll 4
  for (int i = thread_index(); i < tile.count; i += kThreads) {
    const int row = by_length.divide(i);
    groups.order[tile.start + i] = tile.position(i) - row * keys.length;
    if (tile.is_left_out(i)) continue;
    if (local_counts > 0) {
      atomicAdd(tile.spare() + row * groups.num_groups + tile.ordinal(i), 1);
    } else {
      atomicAdd(counts + int64_t{row} * groups.num_groups + tile.ordinal(i), 1);
    }
  }
  __syncthreads();
  for (int i = thread_index(); i < local_counts; i += kThreads) counts[i] = tile.spare()[i];

  if (!groups.inverse) return;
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

  template <class Part>
  JB_DEVICE Part part(int i, int number) const {
    return reinterpret_cast<const Part*>(
        encoding.keys)[(tile.start + tile.position(i)) * encoding.parts + number];
  }

  JB_DEVICE void set_inverse(int i, int slot) const { tile.scratch()[tile.position(i)] = slot; }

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
  encode_span(encoding, {tile.first_row, tile.rows, 0, tile.count},
              SortedTile<Word>{encoding, tile}, [](auto) { return Progress{0, 0}; });
  if (encoding.inverse) write_inverse(tile, encoding.inverse);
}

}  // namespace

void launch_packed_rows(const GroupPlan& plan, const Stream& stream) {
  using Sorter = TileSorter<uint32_t>;
  const SortKeys& keys = plan.keys;
  if (!are_counted_locally(keys, plan.groups)) {
    stream.clear(plan.groups.counts, keys.rows * plan.groups.num_groups * sizeof(int32_t));
  }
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
