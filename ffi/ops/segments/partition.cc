#include "ops/segments/partition.h"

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

Expansion check_expansion(const Call& call, const Array& compact, const Array& expanded,
                          const Array& counts) {
  const int64_t feature_rank = call.integer("features");
  require(0 <= feature_rank && feature_rank < compact.rank(),
          "`features` must be below the rank of ", compact, ", got ", feature_rank);
  const size_t axis = compact.rank() - 1 - feature_rank;
  const Shape batch = compact.shape.first(axis), features = compact.shape.last(feature_rank);
  require(expanded.dtype == compact.dtype && expanded.rank() == compact.rank() &&
              std::ranges::equal(expanded.shape.first(axis), batch) &&
              std::ranges::equal(expanded.shape.last(feature_rank), features),
          compact, " and ", expanded, " may differ only in the length of axis ", axis);
  const int64_t segments = compact.shape[axis], size = expanded.shape[axis];
  require(segments <= kMaxInt32 && size <= kMaxInt32, "axis ", axis, " of ", compact, " and ",
          expanded, " must be shorter than 2^31");
  require(is_integer(counts.dtype), "`counts` must hold integers, got ", counts);
  const bool shared = counts.rank() == 1;
  expect_type("counts", counts, counts.dtype, shared ? Shape{} : batch, {segments});

  Partition partition = {};
  partition.rows = product(batch);
  partition.segments = static_cast<int>(segments);
  partition.size = static_cast<int>(size);
  partition.by_segments = Divider(segments);
  partition.counts = {counts.data, width_of(counts.dtype), is_signed_integer(counts.dtype), shared};
  return {partition, batch, product(features)};
}

}  // namespace baracuda
