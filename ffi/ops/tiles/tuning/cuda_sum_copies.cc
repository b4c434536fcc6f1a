// Chooses the kernel, the tiles and the fold of repeat's gradient on CUDA.
//
// The thresholds and the weights were fitted on an H100, to the times of the kernels on thousands
// of random shapes, taken outside XLA. The sweep of `python -m benchmarks` draws such shapes, so
// try a change on a few of its seeds. The order of the additions depends on the shapes, and on how
// many blocks the device runs at once.

#include <optional>

#include "base/reducers.h"
#include "cuda/sizes.h"
#include "ops/tiles/sum_copies.h"
#include "ops/tiles/tuning/stagger.h"

namespace baracuda {
namespace {

using cuda::kWarpSize;
using cuda::stage_bytes;

// Two copies of bytes that are a little too long for the accumulators would be cut in half, and a
// block would have too little to add.
bool is_awkward_to_accumulate(const Tiling& tiling, int width) {
  constexpr int kMaxAwkwardBytes = 11 * 1024;
  return width == 1 && tiling.num_copies == 2 && tiling.max_big > sum_tile_elements(1) &&
         tiling.max_big <= kMaxAwkwardBytes;
}

// A fold takes one term at a time, where accumulators take a vector. With bytes that bounds its
// speed, unless the copies or the terms of each sum are few.
bool fold_keeps_up(int64_t copies, int64_t terms_per_sum, int width) {
  constexpr int64_t kFewCopies = 3, kSomeCopies = 7;
  constexpr int64_t kMaxTermsOfSomeCopies = 512, kMaxTermsOfMoreCopies = 21;
  if (width > 1 || copies <= kFewCopies) return true;
  return terms_per_sum <= (copies <= kSomeCopies ? kMaxTermsOfSomeCopies : kMaxTermsOfMoreCopies);
}

// Tiles whose copies all fit in shared memory, if folding them there beats adding them first. It
// does for a tile that has few copies and has to be folded anyway.
std::optional<TiledAxes> tiles_to_fold(std::span<const Axis> axes, int width, bool wide_index) {
  // A tile, and the copies of one: what a block would like to stage, and what it can.
  constexpr int64_t kTileBytes = 16 * 1024, kWantedBytes = 32 * 1024, kMaxBytes = 44 * 1024;
  // With less, a block's set-up outweighs its work.
  constexpr int64_t kMinBytes = 8 * 1024;
  // Folding two-byte terms takes long enough that smaller blocks end the kernel sooner.
  constexpr int64_t kShortTileBytes = 12 * 1024;
  // Each copy costs a warp its set-up, and each term an entry in a table.
  constexpr int64_t kMaxCopies = 12, kMaxTerms = 4096;
  const auto tile = [&](int64_t bytes) {
    return make_tiling(axes, static_cast<int>(bytes / width), wide_index);
  };
  const Tiling widest = tile(kTileBytes).tiling;
  if (widest.num_copies > kMaxCopies) return {};
  const bool prefers_fold =
      widest.max_big > widest.max_small || is_awkward_to_accumulate(widest, width);
  const int64_t even_bytes =
      least(kWantedBytes / widest.num_copies, width == 2 ? kShortTileBytes : kTileBytes);
  // Tiles of one step make equal copies along a repeated cut axis.
  const int64_t one_step = most(int64_t{widest.big_step} * width, kMinBytes / kMaxCopies);
  for (const int64_t bytes : {even_bytes, kTileBytes, one_step, 2 * kTileBytes}) {
    TiledAxes tiled = tile(bytes);
    const Tiling& tiling = tiled.tiling;
    const int64_t copies = tiling.num_copies, terms = copies * (tiling.max_big / tiling.max_small);
    const bool cut_repeats = tiling.cut_kind == AxisKind::kRepeated;
    const bool are_alike = !cut_repeats || tiling.cuts.length % tiling.cuts.count.divisor == 0;
    const int64_t all_bytes = copies * tiling.max_big * width;
    const bool fit = copies <= kMaxCopies && terms <= kMaxTerms && all_bytes <= kMaxBytes;
    const bool pays = prefers_fold && fold_keeps_up(copies, terms, width) && all_bytes >= kMinBytes;
    const bool is_alone = copies == 1 && bytes <= kTileBytes;
    if (is_alone || (are_alike && fit && pays)) return tiled;
  }
  return {};
}

// The copies in flight for each block. With four blocks on a multiprocessor, this fills the bus.
constexpr int kRingBytes = 49 * 1024;

// The blocks of `sum_tiles` that run at once.
int64_t wave_of(const Device& device) { return device.resident_blocks(kRingBytes, 4); }

// Estimates the time of `sum_tiles`, as the bytes that could be read meanwhile.
double cost_of(const Tiling& tiling, const CopyGroups& groups, DType dtype, const Device& device) {
  // Setting up a copy, passing on a byte of a partial sum, and launching the second pass.
  constexpr int64_t kCopyCost = 1024, kPartialCost = 10, kSecondPassCost = 8'000'000;
  const int64_t wave = wave_of(device);
  // A block has only so many bytes in flight, so a wave with fewer blocks than this ends no sooner.
  const int64_t shortest_wave = wave * 5 / 8;
  // Blocks do not end together, which costs more when they are long.
  const int64_t stragglers = wave / 16;

  const bool has_partials = groups.count.divisor > 1;
  const int64_t block_cost =
      groups.size * (tiling.max_big * width_of(dtype) + kCopyCost) +
      (has_partials ? kPartialCost * tiling.max_small * accumulator_bytes(dtype) : 0);
  const int64_t blocks = int64_t{tiling.num_tiles} * groups.count.divisor, last = blocks % wave;
  const int64_t idle =
      last > 0 ? most(round_up(last, device.multiprocessors), shortest_wave) - last : 0;
  return static_cast<double>(block_cost) * static_cast<double>(blocks + idle + stragglers) +
         (has_partials ? kSecondPassCost : 0);
}

// Tries tiles of some eighths of the largest, and groups that make some waves of blocks.
TiledAxes divide_at_least_cost(SumCopiesPlan& plan, std::span<const Axis> axes, const Call& call) {
  const int64_t wave = wave_of(call.device);
  // A shorter group is not worth its partial sum.
  constexpr int64_t kMinGroupBytes = 32 * 1024;
  // The second pass is slow on a few long columns, so fewer tiles than this get one wave.
  const int64_t few_tiles = wave / 8;
  // The last of so many waves does not matter.
  const int64_t many_tiles = 5 * wave;

  TiledAxes best;
  CopyGroups best_groups;
  double least_cost = INFINITY;
  for (int eighths = 8; eighths >= 2; --eighths) {
    const TiledAxes tiled = make_tiling(axes, sum_tile_elements(width_of(plan.dtype)) / 8 * eighths,
                                        call.needs_wide_index());
    for (const int64_t blocks : {wave, 2 * wave, 4 * wave}) {
      const CopyGroups groups =
          plan.groups_for(tiled.tiling, least(blocks, plan.source_bytes / kMinGroupBytes));
      if (const double cost = cost_of(tiled.tiling, groups, plan.dtype, call.device);
          cost < least_cost) {
        best = tiled;
        best_groups = groups;
        least_cost = cost;
      }
      if (tiled.tiling.num_tiles < few_tiles) break;
    }
    if (tiled.tiling.num_tiles > many_tiles) break;
  }
  plan.divide(best, best_groups);
  return best;
}

// The threads that make different results: a power of two.
int lanes_for(int results, int at_once, int threads) {
  return static_cast<int>(std::bit_ceil<unsigned>(least(ceil_div(results, at_once), threads)));
}

// Narrow terms gain from more results at once, unless that leaves lanes without any.
int narrow_at_once(int results) {
  // The instructions for a term of each result, up to a factor. Lanes with no result count.
  const auto work = [&](int at_once) {
    constexpr int kToFindTerm = 4;
    const int busy = ceil_div(results, at_once);
    const int lanes =
        busy > kFoldThreads ? round_up(busy, kWarpSize) : lanes_for(results, at_once, kFoldThreads);
    return lanes * (at_once + kToFindTerm);
  };
  return work(kMoreNarrowAtOnce) < work(kFewerNarrowAtOnce) ? kMoreNarrowAtOnce
                                                            : kFewerNarrowAtOnce;
}

}  // namespace

void tune_for_cuda(SumCopiesPlan& plan, std::span<const Axis> axes, const Call& call) {
  const int width = width_of(plan.dtype);
  const std::optional<TiledAxes> folded = tiles_to_fold(axes, width, call.needs_wide_index());
  if (folded) plan.divide(*folded, CopyGroups(folded->tiling.num_copies, 1));
  const TiledAxes tiled = folded ? *folded : divide_at_least_cost(plan, axes, call);
  const int elements = plan.tiling.max_big, results = plan.tiling.max_small;
  const auto lay_out = [&](int threads, int at_once, int term_bytes, int copies, int stage) {
    const int lanes = lanes_for(results, at_once, threads);
    plan.fold = {lanes, threads / lanes, at_once, term_bytes, copies, stage};
    plan.fold.stagger = choose_stagger(plan, tiled.inner);
  };

  if (folded || plan.tiling.num_copies == 1) {
    plan.kernel = SumCopiesPlan::Kernel::kFoldTiles;
    return lay_out(kFoldThreads, width > 2 ? kFoldedAtOnce : narrow_at_once(results), width,
                   plan.tiling.num_copies, stage_bytes(elements * width));
  }
  plan.kernel = SumCopiesPlan::Kernel::kSumTiles;
  plan.batch = least<int64_t>(kRingBytes / 2 / stage_bytes(elements * width), plan.groups.size);
  // What is folded then is the accumulators, unless they are already the result.
  const int sum_bytes = accumulator_bytes(plan.dtype);
  const bool stages_sums = plan.num_terms > 1 || plan.has_partials();
  lay_out(kSumThreads, kFoldedAtOnce, sum_bytes, 1,
          stages_sums ? stage_bytes(round_up(elements, kVectorBytes) * sum_bytes) : 0);
}

}  // namespace baracuda
