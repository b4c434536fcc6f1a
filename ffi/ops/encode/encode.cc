#include "ops/encode/encode.h"

#include <limits>

namespace baracuda {
namespace {

// A packed tile writes all of its rows' slots, up to this many for each element it can hold.
constexpr int64_t kMaxSlotsPerElement = 2;

constexpr int ordinal_bytes(int key_bytes) { return most(key_bytes, 4); }

Equality equality_of(DType dtype, bool equal_nan) {
  Equality equality = {is_float(dtype), equal_nan, 0};
  if (!equality.is_float) return equality;
  visit_float(dtype, [&]<class T>(T) {
    if constexpr (Narrow<T>) {
      equality.infinity = T::kOverflow - !T::kHasInfinity;
    } else {
      equality.infinity = bit_cast<Bits<sizeof(T)>>(std::numeric_limits<T>::infinity());
    }
  });
  return equality;
}

// A longer list leaves room for fewer blocks. That costs nothing where `size` promises that each
// has as many slots to write, and otherwise further rounds take the rare crowded tile.
int round_heads_for(const EncodePlan& plan, int64_t capacity) {
  constexpr int64_t kMinListBytes = 4 * 1024, kMaxListBytes = 32 * 1024;
  const int64_t entry_bytes = plan.where ? 4 : 2;
  const int64_t slots = capacity * least(plan.size, plan.length) / most(plan.length, 1);
  return static_cast<int>(std::clamp(slots * entry_bytes, kMinListBytes, kMaxListBytes) /
                          entry_bytes);
}

EncodePlan check_arrays(const Call& call) {
  const bool masked = call.operands.size() == 3;
  const bool index = call.integer("index"), inverse = call.integer("inverse");
  call.expect_arrays(2 + masked, 4 + index + inverse);
  const Array &x = call.operands[0], &values = call.results[0];
  require(is_number(x.dtype), "there is no kernel that compares ", x);
  require(x.rank() > 0 && values.rank() > 0, "`x` and `values` need an axis, got ", x, " and ",
          values);
  const Shape batch = x.shape.first(x.rank() - 1);
  const int64_t length = x.shape.back(), size = values.shape.back();
  require(length <= kMaxInt32 && size <= kMaxInt32, "the rows of ", x, " and ", values,
          " must be shorter than 2^31");
  expect_type("values", values, x.dtype, batch, {size});

  EncodePlan plan = {};
  plan.keys = x.data;
  plan.fill = Fill::check(call.operands[1], x.dtype, batch);
  plan.equality = equality_of(x.dtype, call.integer("equal_nan"));
  plan.values = values.data;
  if (masked) {
    expect_type("where", call.operands[2], DType::kBool, x.shape);
    plan.where = reinterpret_cast<const uint8_t*>(call.operands[2].data);
  }
  size_t next = 1;
  const auto integers = [&](std::string_view name, std::initializer_list<int64_t> row) {
    expect_type(name, call.results[next], DType::kInt32, batch, row);
    return reinterpret_cast<int32_t*>(call.results[next++].data);
  };
  plan.counts = integers("counts", {size});
  plan.num_runs = integers("num_runs", {});
  if (index) plan.index = integers("index", {size});
  if (inverse) plan.inverse = integers("inverse", {length});

  plan.rows = product(batch);
  plan.length = static_cast<int>(length);
  plan.size = static_cast<int>(size);
  plan.by_length = Divider(length);
  plan.by_size = Divider(size);
  return plan;
}

Planned<EncodePlan> plan_tiles(const Call& call, EncodePlan plan) {
  const int64_t length = plan.length, size = plan.size;
  Summary summary = {"encode_packed_rows", {plan.rows, length}};
  Workspace workspace(call.results.back());
  summary.workspace_bytes = workspace.size();

  int64_t capacity = kCpuEncodeTileElements;
  if (call.on_cuda()) {
    capacity = kCudaEncodeTileBytes / plan.fill.width;
    if (plan.rows > 1 && length % kEncodeAlignment != 0) capacity -= kEncodeAlignment;
    plan.round_heads = round_heads_for(plan, capacity);
    if (common_alignment(plan.keys, plan.where) < kVectorBytes) {
      summary.vector_bytes = plan.fill.width;
    }
  }

  int64_t rows_that_fit =
      std::min({capacity / most(length, 1), kMaxSlotsPerElement * capacity / most(size, 1),
                kMaxRowsPerTile});
  if (plan.sorts) {
    summary.kernel = "encode_sorted_rows";
    const int64_t ordinals = kCudaEncodeTileBytes / ordinal_bytes(plan.fill.width);
    rows_that_fit = std::clamp<int64_t>(rows_that_fit, 1, ordinals >> plan.sort_levels);
  }
  if (length > 0 && rows_that_fit > 0) {
    plan.rows_per_tile = static_cast<int>(rows_that_fit);
    plan.num_tiles = check_block_count(ceil_div(plan.rows, rows_that_fit));
    return {plan, summary};
  }

  summary.kernel = "encode_chained_tiles";
  const int64_t tiles = most(ceil_div(length, capacity), 1);
  // A single tile is as long as it can be, since that is also what a padder takes.
  plan.tile_length =
      int(tiles == 1 ? capacity : round_up(ceil_div(length, tiles), kEncodeAlignment));
  plan.tiles_per_row = Divider(tiles);
  plan.num_tiles = check_block_count(plan.rows * tiles);
  const int64_t padders = ceil_div(most(size - length, 0), plan.tile_length);
  plan.padders_per_row = Divider(padders);
  plan.num_padders = check_block_count(plan.rows * (tiles + padders)) - plan.num_tiles;
  if (tiles > 1 && plan.rows > 0) {
    plan.workspace = workspace.take<uint64_t>(plan.workspace_bytes());
  }
  return {plan, summary};
}

}  // namespace

Planned<EncodePlan> plan_encode(const Call& call) { return plan_tiles(call, check_arrays(call)); }

Planned<EncodePlan> plan_unique(const Call& call) {
  EncodePlan plan = check_arrays(call);
  const Array& x = call.operands[0];
  require(call.operands.size() == 2 && call.results.size() == 4,
          "there is no kernel that sorts with `where`, `index` or `inverse`");
  const int max_length = kMaxSortedBytes / ordinal_bytes(plan.fill.width);
  require(0 < plan.length && plan.length <= max_length && plan.size <= kMaxSortedSize,
          "rows must have 1 to ", max_length, " elements and at most ", kMaxSortedSize,
          " slots, got ", x, " and ", call.results[0]);
  plan.sorts = true;
  plan.is_signed = is_signed_integer(x.dtype);
  plan.sort_levels = std::bit_width(plan.length - 1u);
  return plan_tiles(call, plan);
}

}  // namespace baracuda
