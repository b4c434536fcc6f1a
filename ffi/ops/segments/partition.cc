#include "ops/segments/partition.h"

#include "base/require.h"

namespace baracuda {

void Partition::cut_counts(int64_t max_segments) {
  num_chunks = static_cast<int>(most(ceil_div<int64_t>(segments, max_segments), 1));
  chunk_segments =
      static_cast<int>(num_chunks == 1 ? max_segments : ceil_div<int64_t>(segments, num_chunks));
}

void Partition::cut_slots(int64_t max_slots, int64_t max_rows) {
  num_pieces = static_cast<int>(most(ceil_div<int64_t>(size, max_slots), 1));
  // A single chunk has a known length, and its pieces can be equal.
  const int64_t slots = num_chunks == 1 ? ceil_div<int64_t>(size, num_pieces) : max_slots;
  piece_slots = static_cast<int>(std::clamp<int64_t>(slots, 1, most(size, 1)));
  by_piece_slots = Divider(piece_slots);
  num_steps = Divider(check_block_count(int64_t{num_chunks} + num_pieces - 1));

  const int64_t rows_that_fit =
      segments == 0
          ? 1
          : std::min<int64_t>({chunk_segments / segments, max_slots / most(size, 1), max_rows});
  rows_per_block = static_cast<int>(most(rows_that_fit, 1));
  num_portions = ceil_div<int64_t>(rows, rows_per_block) * num_steps.divisor;
}

Integers Integers::check(std::string_view name, const Array& array, Shape batch, int64_t length) {
  require(is_integer(array.dtype), '`', name, "` must hold integers, got ", array);
  const bool shared = array.rank() == 1;
  expect_type(name, array, array.dtype, shared ? Shape{} : batch, {length});
  return {array.data, width_of(array.dtype), is_signed_integer(array.dtype), shared};
}

Expansion check_segments(const Array& expanded, int64_t feature_rank, const Array& counts,
                         const Array* starts) {
  require(0 <= feature_rank && feature_rank < expanded.rank(),
          "`features` must be below the rank of ", expanded, ", got ", feature_rank);
  const size_t axis = expanded.rank() - 1 - feature_rank;
  const Shape batch = expanded.shape.first(axis);
  const int64_t segments = counts.rank() > 0 ? counts.shape.back() : 0, size = expanded.shape[axis];
  require(segments <= kMaxInt32 && size <= kMaxInt32, "axis ", axis, " of ", expanded,
          " and the last of ", counts, " must be shorter than 2^31");

  Partition partition = {};
  partition.rows = product(batch);
  partition.segments = static_cast<int>(segments);
  partition.size = static_cast<int>(size);
  partition.by_segments = Divider(segments);
  partition.counts = Integers::check("counts", counts, batch, segments);
  if (starts) {
    expect_type("starts", *starts, starts->dtype, counts.shape);
    const Integers checked = Integers::check("starts", *starts, batch, segments);
    if (segments > 0) partition.starts = checked;
  }
  return {partition, batch, product(expanded.shape.last(feature_rank))};
}

Expansion check_expansion(const Call& call, const Array& compact, const Array& expanded,
                          const Array& counts, const Array* starts) {
  const int64_t feature_rank = call.integer("features");
  const Expansion expansion = check_segments(expanded, feature_rank, counts, starts);
  const size_t axis = expansion.batch.size();
  require(
      compact.dtype == expanded.dtype && compact.rank() == expanded.rank() &&
          std::ranges::equal(compact.shape.first(axis), expansion.batch) &&
          std::ranges::equal(compact.shape.last(feature_rank), expanded.shape.last(feature_rank)),
      compact, " and ", expanded, " may differ only in the length of axis ", axis);
  expect_type("counts", counts, counts.dtype, counts.shape.first(counts.rank() - 1),
              {compact.shape[axis]});
  return expansion;
}

}  // namespace baracuda
