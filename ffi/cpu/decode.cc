// repeat_interleave on the CPU.
//
// A run of single elements is written in whole vectors, and the next run overwrites the excess,
// so that a short run costs no mispredicted branch.

#include "cpu/kernels.h"
#include "cpu/shares.h"

namespace baracuda::cpu {
namespace {

// The copies of a single unit that are written at once.
template <class Unit>
constexpr int kBurst = 64 / sizeof(Unit);

// Writes at least one burst, and at least `count` copies.
template <class Unit>
JB_INLINE void write_bursts(Unit value, int count, Unit* out) {
  const auto write = [&](Unit* burst) {
    for (int i = 0; i < kBurst<Unit>; ++i) burst[i] = value;
  };
  write(out);
  for (ptrdiff_t done = kBurst<Unit>; done < count; done += kBurst<Unit>) write(out + done);
}

// Writes `count` copies of a slice. It may write further, up to `limit`.
template <class Unit>
JB_INLINE void write_copies(const Unit* slice, ptrdiff_t units, int count, Unit* out, Unit* limit) {
  if (units == 1) {
    std::fill_n(out, count, *slice);
  } else if (units * sizeof(Unit) < kVectorBytes) {
    Unit padded[kVectorBytes / sizeof(Unit)] = {};
    std::copy_n(slice, units, padded);
    for (; count > 0; --count, out += units) {
      if (limit - out >= std::ssize(padded)) {
        memcpy(out, padded, kVectorBytes);
      } else {
        std::copy_n(slice, units, out);
      }
    }
  } else {
    for (; count > 0; --count, out += units) memcpy(out, slice, units * sizeof(Unit));
  }
}

// Slices of one unit have a loop of their own, which has nothing to multiply or to choose.
template <class Unit, bool kOneUnit>
void decode_row(const DecodePlan& plan, const Share& share, int64_t row, uint32_t part) {
  const Partition& partition = plan.partition;
  const int64_t stride = kOneUnit ? 1 : plan.slice_bytes / sizeof(Unit);
  const int64_t skipped = kOneUnit ? 0 : int64_t{part} * plan.part_bytes / sizeof(Unit);
  const ptrdiff_t units =
      kOneUnit ? 1 : least<int64_t>(plan.part_bytes / sizeof(Unit), stride - skipped);
  const Unit* source = reinterpret_cast<const Unit*>(plan.source) + row * partition.runs * stride;
  Unit* out = reinterpret_cast<Unit*>(plan.result) + (row * partition.size + share.begin) * stride +
              skipped;
  Unit* const limit = out + (share.end - share.begin) * units;

  const int first = share.begin, last = share.end, last_roomy = last - kBurst<Unit>;
  for_each_run(partition, share, row, [&](int run, int begin, int end) {
    if (kOneUnit && first <= begin && end <= last_roomy) [[likely]] {
      write_bursts(source[run], end - begin, out);
      out += end - begin;
      return true;
    }
    if (end >= first) {
      const int count = least(end, last) - most(begin, first);
      write_copies(source + run * stride + skipped, units, count, out, limit);
      out += count * units;
    }
    return end < last;
  });

  visit_width(plan.fill.width, [&]<class Element>(Element) {
    std::fill(reinterpret_cast<Element*>(out), reinterpret_cast<Element*>(limit),
              *reinterpret_cast<const Element*>(plan.fill.of_row(row)));
  });
}

}  // namespace

void run(const DecodePlan& plan, const Threads& threads) {
  if (plan.num_blocks == 0) return;
  const Partition& partition = plan.partition;
  find_chunk_starts(partition, threads);
  const int64_t bytes = partition.rows * partition.size * plan.slice_bytes + plan.source_bytes;
  visit_width(plan.unit_bytes, [&]<class Unit>(Unit) {
    const auto decode =
        plan.slice_bytes == sizeof(Unit) ? decode_row<Unit, true> : decode_row<Unit, false>;
    threads.for_each(plan.num_blocks, bytes / plan.num_blocks, [&](int64_t block) {
      auto number = static_cast<uint32_t>(block);
      const uint32_t part = plan.num_parts.take_digit(number);
      const Share share = find_share(partition, number);
      if (share.begin == share.end) return;
      for (int i = 0; i < share.rows; ++i) decode(plan, share, share.row + i, part);
    });
  });
}

}  // namespace baracuda::cpu
