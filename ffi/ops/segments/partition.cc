#include "ops/segments/partition.h"

#include <cmath>

namespace baracuda {
namespace {

// The part of a piece that is left for a chunk's counts being larger than the mean.
constexpr double kSlack = 0.125;
// Blocks walk whole rows only where there are more than the blocks that run at once.
constexpr int64_t kMinWalkedRows = 1200;
constexpr int64_t kFewBytesPerRun = 32;

}  // namespace

void Partition::cut_counts(int64_t max_runs) {
  num_chunks = static_cast<int>(most(ceil_div<int64_t>(runs, max_runs), 1));
  chunk_runs = static_cast<int>(num_chunks == 1 ? max_runs : ceil_div<int64_t>(runs, num_chunks));
}

void Partition::cut_slots(int64_t max_slots, int64_t max_rows) {
  num_pieces = static_cast<int>(most(ceil_div<int64_t>(size, max_slots), 1));
  // A single chunk has a known length, and its pieces can be equal.
  const int64_t slots = num_chunks == 1 ? ceil_div<int64_t>(size, num_pieces) : max_slots;
  piece_slots = static_cast<int>(std::clamp<int64_t>(slots, 1, most(size, 1)));
  by_piece_slots = Divider(piece_slots);
  num_steps = Divider(check_block_count(int64_t{num_chunks} + num_pieces - 1));

  const int64_t rows_that_fit =
      runs == 0 ? 1 : std::min<int64_t>({chunk_runs / runs, max_slots / most(size, 1), max_rows});
  rows_per_block = static_cast<int>(most(rows_that_fit, 1));
  num_shares = ceil_div<int64_t>(rows, rows_per_block) * num_steps.divisor;
}

// Where a row has several chunks, most of them are made to nearly fill whole pieces. A single chunk
// needs no table, which is worth scanning it again for each of a few pieces.
void Partition::cut_for_cuda(int64_t slice_bytes, int64_t min_runs, int64_t max_runs,
                             int64_t max_slots) {
  const double runs_per_piece = double(max_slots) * most(runs, 1) / most(size, 1);
  const double pieces = std::ceil(min_runs / runs_per_piece + kSlack) - kSlack;
  const auto fitting = int64_t(std::clamp<double>(pieces * runs_per_piece, min_runs, max_runs));
  cut_counts(runs <= 2 * fitting ? max_runs : fitting);
  // Short runs leave a chunk few slots, and smaller pieces leave room for more blocks.
  const int64_t chunk_slots = int64_t{size} * chunk_runs / most(runs, 1);
  const bool has_chunks = num_chunks > 1;
  if (has_chunks) max_slots = least(max_slots, most(chunk_slots * 5 / 4, kMaxChunkRuns));
  cut_slots(max_slots, kMaxShareRows);

  // Filling the table reads the counts a second time, which matters if they are much of the data.
  const bool table_is_costly = has_chunks && !counts.shared && slice_bytes < kVectorBytes &&
                               (int64_t{runs} + size) * slice_bytes < kFewBytesPerRun * runs;
  walks_rows = table_is_costly && rows >= kMinWalkedRows;
  if (walks_rows) num_shares = rows;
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
  const int64_t runs = compact.shape[axis], size = expanded.shape[axis];
  require(runs <= kMaxInt32 && size <= kMaxInt32, "axis ", axis, " of ", compact, " and ", expanded,
          " must be shorter than 2^31");
  require(is_integer(counts.dtype), "`counts` must hold integers, got ", counts);
  const bool shared = counts.rank() == 1;
  expect_type("counts", counts, counts.dtype, shared ? Shape{} : batch, {runs});

  Partition partition = {};
  partition.rows = product(batch);
  partition.runs = static_cast<int>(runs);
  partition.size = static_cast<int>(size);
  partition.by_runs = Divider(runs);
  partition.counts = {counts.data, width_of(counts.dtype), is_signed_integer(counts.dtype), shared};
  return {partition, batch, product(features)};
}

}  // namespace baracuda
