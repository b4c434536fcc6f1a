#include "core/sum_copies.h"

#include "core/convert.h"

namespace baracuda {
namespace {

// These depend on the platform alone, so that the order of the additions does too.
struct Tuning {
  // Copies are split into groups to get this many blocks.
  int64_t blocks;
  // This many run at once. Tiles are halved, down to `min_tile_bytes`, to come near it.
  int64_t min_blocks;
  int min_tile_bytes;
  // A shorter group is not worth its partial sum.
  int64_t min_group_bytes;
};
constexpr Tuning kCuda = {2112, 528, 4 * 1024, 32 * 1024};
constexpr Tuning kCpu = {64, 1, 16 * 1024, 256 * 1024};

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
  plan.row_stride = kept.size() > has_row ? static_cast<int>(kept[has_row].stride) : 0;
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
  // A fold takes one term at a time. With bytes that is the limit, unless there are few to a sum.
  const int64_t all_terms = widest.num_copies * (widest.max_big / widest.max_small);
  if (width == 1 && widest.num_copies > 3 && all_terms > (widest.num_copies > 5 ? 21 : 512))
    return false;
  const int64_t even_share =
      least(kWantedBytes / widest.num_copies, width == 2 ? kShortTileBytes : kTileBytes);
  // Tiles of one step make equal copies along a repeated cut axis.
  const int64_t one_step = most(int64_t{widest.big_step} * width, kTileBytes / 2 / kMaxCopies);
  for (const int64_t bytes : {even_share, kTileBytes, one_step}) {
    const TiledAxes tiled = tile(bytes);
    const Tiling& tiling = tiled.tiling;
    const int64_t copies = tiling.num_copies, terms = tiling.max_big / tiling.max_small;
    const bool cut_repeats = tiling.cut_kind == AxisKind::kRepeated;
    const bool are_alike = !cut_repeats || tiling.cuts.length % tiling.cuts.count.divisor == 0;
    const int64_t all_bytes = copies * tiling.max_big * width;
    const bool fit = copies <= kMaxCopies && copies * terms <= kMaxTerms && all_bytes <= kMaxBytes;
    const bool pays = widest.max_big > widest.max_small && all_bytes >= kTileBytes / 2;
    if (copies > 1 && !(are_alike && fit && pays)) continue;

    plan.only_folds = true;
    plan.tiling = tiling;
    plan.groups = CopyGroups(tiling.num_copies, 1);
    plan.num_blocks = tiling.num_tiles;
    plan_fold(tiled.inner, plan);
    return true;
  }
  return false;
}

void plan_groups(const Call& call, std::span<const Axis> axes, int64_t workspace_bytes,
                 SumCopiesPlan& plan) {
  const Tuning& tuning = call.on_cuda() ? kCuda : kCpu;
  const int width = width_of(plan.dtype);
  const int64_t room = workspace_bytes / (plan.result_size * accumulator_bytes(plan.dtype));
  for (int elements = sum_tile_elements(width);; elements /= 2) {
    const TiledAxes tiled = make_tiling(axes, elements, call.needs_wide_index());
    const int64_t tiles = tiled.tiling.num_tiles;
    const int64_t worthwhile = plan.source_bytes / tiles / tuning.min_group_bytes;
    plan.tiling = tiled.tiling;
    // Partial sums are a cost in themselves, so few tiles aim at fewer blocks.
    const int64_t wanted =
        (tiles * 8 < tuning.min_blocks ? tuning.min_blocks : tuning.blocks) / tiles;
    plan.groups = CopyGroups(plan.tiling.num_copies, std::min({wanted, worthwhile, room}));
    plan.num_blocks = plan.tiling.num_tiles * plan.groups.count.divisor;
    if (plan.num_blocks * 4 >= tuning.min_blocks * 3 || elements * width <= tuning.min_tile_bytes) {
      plan.only_folds = plan.tiling.num_copies == 1;
      return plan_fold(tiled.inner, plan);
    }
  }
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
