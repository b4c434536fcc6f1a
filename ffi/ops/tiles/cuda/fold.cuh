// Adds up the repeated axes inside a tile that is in shared memory.
//
// The terms of every result lie at the same distances from its first term, so the block lists those
// distances once, in a table. A thread finds the first terms of its results, and walks the table.
//
//   tile      a b c a b c  d e f d e f      two rows of three, each repeated twice
//   first     0 1 2        6 7 8            where each result's first term is
//   table     0 3
//
// Where there are fewer results than threads, several threads share a result and take turns with
// the table's entries. They are the *levels* of a *lane*: see `Lanes`.

#pragma once

#include "cuda/reduce.cuh"
#include "ops/tiles/sum_copies.h"

namespace baracuda::cuda {

// Each thread makes `kAtOnce` results, which share the work of finding the next term.
template <int kThreads, int kAtOnce>
class Fold {
 public:
  // The table comes after the tile's copies in the dynamic shared memory.
  explicit Fold(const SumCopiesPlan& plan)
      : lanes_(Lanes<kThreads>::at_least(plan.fold.lanes)),
        table_offset_(plan.fold.copies * plan.fold.stage),
        terms_(plan.num_terms * plan.fold.copies),
        stagger_(plan.fold.stagger) {}

  int shared_end() const { return table_offset_ + terms_.divisor * sizeof(uint16_t); }

  // Has `kTeam` threads enter a copy of the tile, which starts at `tile` in the dynamic shared
  // memory. A barrier has to come between this and `apply`.
  template <int kTeam, class Term>
  JB_DEVICE void enter(const SumCopiesPlan& plan, int copy, const Term* tile) const {
    const int start = static_cast<int>(reinterpret_cast<const std::byte*>(tile) - dynamic_shared());
    JB_NO_UNROLL
    for (int j = threadIdx.x % kTeam; j < plan.num_terms; j += kTeam) {
      table()[copy * plan.num_terms + j] = start + plan.next_term(j) * sizeof(Term);
    }
  }

  // Writes a tile's sums to their `place` in `result`, rounded if `Result` is not their own type.
  template <class Term, class Result>
  JB_DEVICE void apply(const SumCopiesPlan& plan, Result* result, Stretch place) const {
    const uint32_t size = place.size, terms = terms_.divisor;
    result += place.start;
    uint32_t rotated = lanes_.level() + stagger_.lanes.divide(lanes_.lane()) * stagger_.terms;
    rotated = terms_.take_digit(rotated);
    // A warp's results are consecutive, so that the last pass occupies few warps.
    const int step = least(lanes_.count(), kWarpSize), within = lanes_.lane() & (step - 1);
    int first = (lanes_.lane() - within) * kAtOnce + within;
    // Warps write whole sectors. The order of the additions must not follow the address.
    if (lanes_.depth() == 1) first -= static_cast<int>(place.start) & (kWarpSize - 1);

    do {
      uint32_t offsets[kAtOnce];
      plan.first_term.apply(first, [&](int i) { return i * step; }, 0, offsets);
      JB_UNROLL
      for (int i = 0; i < kAtOnce; ++i) offsets[i] = first + i * step < size ? offsets[i] : 0;

      Pack<Accumulator<Term>, kAtOnce> sums = {};
      uint32_t j = rotated;
#pragma unroll 2
      for (uint32_t done = lanes_.level(); done < terms; done += lanes_.depth()) {
        const Term* next = reinterpret_cast<const Term*>(dynamic_shared() + table()[j]);
        JB_UNROLL
        for (int i = 0; i < kAtOnce; ++i) sums[i] += to_accumulator(next[offsets[i]]);
        j += lanes_.depth();
        j = least(j, j - terms);
      }
      lanes_.template combine_levels<SumOf<Term>>(sums);
      if (lanes_.level() > 0) return;
      JB_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * step < size) result[first + i * step] = from_accumulator<Result>(sums[i]);
      }
      first += kAtOnce * kThreads;
    } while (first < static_cast<int>(size));
  }

 private:
  JB_DEVICE uint16_t* table() const {
    return reinterpret_cast<uint16_t*>(dynamic_shared() + table_offset_);
  }

  Lanes<kThreads> lanes_;
  int table_offset_;
  Divider terms_;
  Stagger stagger_;
};

}  // namespace baracuda::cuda
