// repeat's gradient on the CPU: a tile's copies are read a few at a time, side by side, and added
// in a buffer that stays in the cache.

#include "ops/tiles/sum_copies.h"

#include "cpu/reduce.h"
#include "cpu/threads.h"

namespace baracuda::cpu {
namespace {

// Shorter rows than this are folded an element at a time.
constexpr int kMinRowLength = 8;

// The offsets of the terms, which are the same in every tile.
struct Fold {
  int row_length;
  std::vector<int> first_terms, next_terms;

  explicit Fold(const SumCopiesPlan& plan)
      : row_length(plan.row_length < kMinRowLength ? 1 : plan.row_length) {
    for (int i = 0; i < plan.tiling.max_small; i += row_length) {
      first_terms.push_back(static_cast<int>(plan.first_term(i)));
    }
    for (int j = 0; j < plan.num_terms; ++j) next_terms.push_back(int(plan.next_term(j)));
  }

  template <class T>
  void apply(const T* tile, Accumulator<T>* __restrict sums, int size) const {
    if (row_length > 1) {
      std::fill_n(sums, size, 0);
      for (int start = 0, row = 0; start < size; start += row_length, ++row) {
        for (int next : next_terms) {
          combine_into<SumOf<T>>(sums + start, tile + first_terms[row] + next,
                                 least(row_length, size - start));
        }
      }
      return;
    }
    // Several sums at once hide the latency of an addition.
    constexpr int kAtOnce = 8;
    int i = 0;
    for (; i + kAtOnce <= size; i += kAtOnce) apply_to_few<kAtOnce>(tile, i, sums);
    for (; i < size; ++i) apply_to_few<1>(tile, i, sums);
  }

  template <int kCount, class T>
  JB_INLINE void apply_to_few(const T* tile, int first, Accumulator<T>* sums) const {
    Accumulator<T> few[kCount] = {};
    for (int next : next_terms) {
      for (int k = 0; k < kCount; ++k)
        few[k] += to_accumulator(tile[first_terms[first + k] + next]);
    }
    std::copy_n(few, kCount, sums + first);
  }
};

template <class T>
void sum_block(const SumCopiesPlan& plan, const Fold& fold, uint32_t block) {
  using Sum = Accumulator<T>;
  const uint32_t group = plan.groups.count.take_digit(block);
  const Tile tile = plan.tiling.tile(block);
  const T* source = reinterpret_cast<const T*>(plan.source);

  alignas(64) Sum added[sum_tile_elements(sizeof(T))], folded[sum_tile_elements(sizeof(T))];
  const Sum* sums = folded;
  // Most narrow floats are cheaper to widen in bulk than one by one.
  const bool reads_in_place = fold.row_length > 1 || !Narrow<T> || std::is_same_v<T, BFloat16>;
  if (plan.tiling.num_copies == 1 && reads_in_place) {
    fold.apply(source + tile.big.start, folded, tile.small.size);
  } else {
    std::fill_n(added, tile.big.size, 0);
    const uint32_t end = least((group + 1) * plan.groups.size, plan.tiling.num_copies);
    for (uint32_t number = group * plan.groups.size; number < end;) {
      std::span<const T> copies[kStreams];
      size_t count = 0;
      for (; count < kStreams && number < end; ++count, ++number) {
        const Stretch copy = plan.tiling.copy(tile, number);
        copies[count] = std::span(source + copy.start, copy.size);
      }
      combine_streams_into<SumOf<T>>(added, {copies, count});
    }
    if (plan.num_terms > 1) {
      fold.apply(added, folded, tile.small.size);
    } else {
      sums = added;
    }
  }

  if (plan.partials) {
    Sum* partials = reinterpret_cast<Sum*>(plan.partials) + group * plan.result_size;
    std::copy_n(sums, tile.small.size, partials + tile.small.start);
  } else {
    finish_into<SumOf<T>>(reinterpret_cast<T*>(plan.result) + tile.small.start, sums,
                          tile.small.size);
  }
}

template <class T>
void sum_tiles(const SumCopiesPlan& plan, const Threads& threads) {
  const Fold fold(plan);
  threads.for_each(plan.num_blocks, plan.source_bytes / plan.num_blocks,
                   [&](int64_t block) { sum_block<T>(plan, fold, static_cast<uint32_t>(block)); });
}

template <class T>
void sum_groups(const SumCopiesPlan& plan, const Threads& threads) {
  const uint32_t groups = plan.groups.count.divisor;
  threads.for_ranges(
      plan.result_size, groups * sizeof(Accumulator<T>), [&](int64_t begin, int64_t end) {
        auto* sums = reinterpret_cast<Accumulator<T>*>(plan.partials) + begin;
        for (uint32_t group = 1; group < groups; ++group) {
          combine_into<SumOf<T>>(sums, sums + group * plan.result_size, end - begin);
        }
        finish_into<SumOf<T>>(reinterpret_cast<T*>(plan.result) + begin, sums, end - begin);
      });
}

}  // namespace

void run(const SumCopiesPlan& plan, const Threads& threads) {
  if (plan.kernel != SumCopiesPlan::Kernel::kSumTiles) no_such_kernel();
  visit_sum(plan.dtype, [&]<class T>(SumOf<T>) {
    sum_tiles<T>(plan, threads);
    if (plan.has_partials()) sum_groups<T>(plan, threads);
  });
}

}  // namespace baracuda::cpu
