// segment_index on the CPU. A task takes whole segments. It writes each in whole vectors, and the
// next one overwrites the excess, so that a short segment costs no mispredicted branch.

#include "ops/segments/index_segments.h"

#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

constexpr int kBurst = 16;

void index_portion(const IndexSegmentsPlan& plan, const Portion& portion) {
  const Partition& partition = plan.partition;
  int32_t* __restrict ids = plan.ids;
  int32_t* __restrict positions = plan.positions;
  const int64_t last_roomy =
      (portion.row + portion.rows - 1) * partition.size + portion.end - kBurst;
  const int first_id = portion.first_segment, end_id = first_id + portion.segments;
  int id = first_id;
  const auto write = [&](int64_t begin, int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) ids[begin + i] = id;
    for (int64_t i = first; i < end; ++i) positions[begin + i] = static_cast<int32_t>(i);
  };
  SegmentReader(partition, portion)
      .for_all(
          [&](int64_t begin, int count) {
            int done = 0;
            if (begin <= last_roomy) [[likely]] {
              write(begin, 0, done = kBurst);
            }
            write(begin, done, count);
            if (++id == end_id) id = first_id;
          },
          [&](int64_t begin, int64_t count) {
            std::fill_n(ids + begin, count, partition.segments);
            std::fill_n(positions + begin, count, 0);
          });
}

void index_slots(const IndexSegmentsPlan& plan, const Threads& threads) {
  const int64_t bytes = plan.partition.rows * plan.partition.size * 2 * sizeof(int32_t);
  for_each_portion(plan, bytes, threads,
                   [&](const Portion& portion, uint32_t) { index_portion(plan, portion); });
}

}  // namespace

void run(const IndexSegmentsPlan& plan, const Threads& threads) { index_slots(plan, threads); }

}  // namespace baracuda::cpu
