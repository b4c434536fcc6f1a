#include "ops/tiles/sum_copies.h"

#include "base/convert.h"

namespace baracuda {
namespace {

void plan_fold(std::span<const Axis> inner, SumCopiesPlan& plan) {
  std::vector<StridedAxis> kept, repeated;
  int64_t stride = 1;
  for (const auto& [length, kind] : inner) {
    (kind == AxisKind::kRepeated ? repeated : kept).push_back({length, stride});
    stride *= length;
  }
  plan.first_term = TileMap(kept);
  plan.next_term = TileMap(repeated);
  plan.num_terms = plan.tiling.max_big / plan.tiling.max_small;
  const bool has_row = !kept.empty() && kept[0].stride == 1;
  plan.row_length = has_row ? static_cast<int>(kept[0].length) : 1;
}

// Accumulators do not pay for a tile that has few copies and has to be folded anyway.
bool plan_few_copies(const Call& call, std::span<const Axis> axes, SumCopiesPlan& plan) {
  constexpr int64_t kTileBytes = 16 * 1024, kWantedBytes = 32 * 1024, kMaxBytes = 44 * 1024;
  // Folding two-byte terms takes long enough that smaller blocks end the kernel sooner.
  constexpr int64_t kShortTileBytes = 12 * 1024;
  // Each copy costs a warp its set-up, and each term an entry in a table.
  constexpr int64_t kMaxCopies = 12, kMaxTerms = 4096;
  const int width = width_of(plan.dtype);
  const auto tile = [&](int64_t bytes) {
    return make_tiling(axes, static_cast<int>(bytes / width), call.needs_wide_index());
  };
  const Tiling widest = tile(kTileBytes).tiling;
  if (widest.num_copies > kMaxCopies) return false;
  // Accumulators would cut these bytes in two, and a block would have too little to add.
  const bool is_awkward = width == 1 && widest.num_copies == 2 &&
                          widest.max_big > sum_tile_elements(1) && widest.max_big <= 11 * 1024;
  const bool prefers_fold = widest.max_big > widest.max_small || is_awkward;
  const int64_t even_share =
      least(kWantedBytes / widest.num_copies, width == 2 ? kShortTileBytes : kTileBytes);
  // Tiles of one step make equal copies along a repeated cut axis.
  const int64_t one_step = most(int64_t{widest.big_step} * width, kTileBytes / 2 / kMaxCopies);
  for (const int64_t bytes : {even_share, kTileBytes, one_step, 2 * kTileBytes}) {
    const TiledAxes tiled = tile(bytes);
    const Tiling& tiling = tiled.tiling;
    const int64_t copies = tiling.num_copies, terms = tiling.max_big / tiling.max_small;
    const bool cut_repeats = tiling.cut_kind == AxisKind::kRepeated;
    const bool are_alike = !cut_repeats || tiling.cuts.length % tiling.cuts.count.divisor == 0;
    const int64_t all_bytes = copies * tiling.max_big * width;
    const bool fit = copies <= kMaxCopies && copies * terms <= kMaxTerms && all_bytes <= kMaxBytes;
    // A fold takes one term at a time. With bytes that is the limit, unless there are few to a sum.
    const bool keeps_up = width > 1 || copies <= 3 || copies * terms <= (copies > 7 ? 21 : 512);
    const bool pays = prefers_fold && keeps_up && all_bytes >= kTileBytes / 2;
    const bool is_alone = copies == 1 && bytes <= kTileBytes;
    if (!is_alone && !(are_alike && fit && pays)) continue;

    plan.only_folds = true;
    plan.tiling = tiling;
    plan.groups = CopyGroups(tiling.num_copies, 1);
    plan.num_blocks = tiling.num_tiles;
    plan_fold(tiled.inner, plan);
    return true;
  }
  return false;
}

// An H100's multiprocessors, and the blocks that they run at once. These are constants, so that the
// order of the additions depends on the platform alone.
constexpr int64_t kMultiprocessors = 132, kWave = 4 * kMultiprocessors;

// Estimates the time of `sum_tiles` on CUDA, as the bytes that could be read meanwhile. The weights
// are fitted to thousands of random shapes on an H100.
double cost_of(const Tiling& tiling, const CopyGroups& groups, DType dtype) {
  // Setting up a copy, passing on a byte of a partial sum, and launching the second pass.
  constexpr int64_t kCopyCost = 1024, kPartialCost = 10, kSecondPassCost = 8'000'000;
  // A block has only so many bytes in flight, so a wave with fewer blocks than this ends no sooner.
  constexpr int64_t kShortestWave = 330;
  // Blocks do not end together, which costs more when they are long.
  constexpr int64_t kStragglers = 33;

  const bool has_partials = groups.count.divisor > 1;
  const int64_t block_cost =
      groups.size * (tiling.max_big * width_of(dtype) + kCopyCost) +
      (has_partials ? kPartialCost * tiling.max_small * accumulator_bytes(dtype) : 0);
  const int64_t blocks = int64_t{tiling.num_tiles} * groups.count.divisor, last = blocks % kWave;
  const int64_t idle = last > 0 ? most(round_up(last, kMultiprocessors), kShortestWave) - last : 0;
  return static_cast<double>(block_cost) * static_cast<double>(blocks + idle + kStragglers) +
         (has_partials ? kSecondPassCost : 0);
}

// Chooses the size of a tile, and the groups into which its copies are split.
void plan_groups(const Call& call, std::span<const Axis> axes, int64_t workspace_bytes,
                 SumCopiesPlan& plan) {
  constexpr int64_t kCpuBlocks = 64;
  // A shorter group is not worth its partial sum.
  const int64_t min_group_bytes = call.on_cuda() ? 32 * 1024 : 256 * 1024;
  const int64_t room = workspace_bytes / (plan.result_size * accumulator_bytes(plan.dtype));
  const auto tile = [&](int eighths) {
    const int elements = sum_tile_elements(width_of(plan.dtype)) / 8 * eighths;
    return make_tiling(axes, elements, call.needs_wide_index());
  };
  const auto group = [&](const Tiling& tiling, int64_t blocks) {
    const int64_t worthwhile = least(blocks, plan.source_bytes / min_group_bytes);
    return CopyGroups(tiling.num_copies, least(worthwhile / tiling.num_tiles, room));
  };

  struct {
    int eighths = 8;
    int64_t blocks = kCpuBlocks;
    double cost = INFINITY;
  } best;
  for (int eighths = 8; call.on_cuda() && eighths >= 2; --eighths) {
    const Tiling tiling = tile(eighths).tiling;
    for (const int64_t blocks : {kWave, 2 * kWave, 4 * kWave}) {
      const double cost = cost_of(tiling, group(tiling, blocks), plan.dtype);
      if (cost < best.cost) best = {eighths, blocks, cost};
      // The second pass is slow on a few long columns.
      if (tiling.num_tiles < kWave / 8) break;
    }
    // The last of so many waves does not matter.
    if (tiling.num_tiles > 5 * kWave) break;
  }

  const TiledAxes tiled = tile(best.eighths);
  plan.only_folds = tiled.tiling.num_copies == 1;
  plan.tiling = tiled.tiling;
  plan.groups = group(plan.tiling, best.blocks);
  plan.num_blocks = plan.tiling.num_tiles * plan.groups.count.divisor;
  plan_fold(tiled.inner, plan);
}

}  // namespace

Planned<SumCopiesPlan> plan_sum_copies(const Call& call) {
  call.expect_arrays(1, 2);
  const Array &source = call.operands[0], &result = call.results[0];
  require(is_summand(source.dtype), "there is no kernel that adds ", source);
  std::vector<Axis> axes = repeated_axes(result, source);
  require(source.size() > 0 || result.size() == 0, source, " holds no copy of ", result);

  SumCopiesPlan plan = {};
  Summary summary = {"none", lengths_of(merge_axes(axes))};
  summary.workspace_bytes = Workspace(call.results[1]).size();
  summary.set_accumulator(source.dtype);
  if (result.size() == 0) return {plan, summary};

  plan.dtype = real_part_of(source.dtype);
  const int width = width_of(plan.dtype);
  axes.push_back({width_of(source.dtype) / width, AxisKind::kKept});
  axes = merge_axes(axes);
  plan.source = source.data;
  plan.result = result.data;
  plan.source_bytes = source.bytes();
  plan.result_size = result.bytes() / width;

  if (!(call.on_cuda() && plan_few_copies(call, axes, plan))) {
    plan_groups(call, axes, summary.workspace_bytes, plan);
  }

  if (plan.groups.count.divisor > 1) {
    plan.partials = call.results[1].data;
    summary.kernel = "sum_tiles_in_groups";
  } else {
    summary.kernel = plan.only_folds ? "fold_tiles" : "sum_tiles";
  }
  return {plan, summary};
}

}  // namespace baracuda
