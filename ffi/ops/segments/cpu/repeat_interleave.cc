// repeat_interleave on the CPU.
//
// A task walks the counts of its portion and writes each segment's copies in turn.
// A segment of single elements is written in whole vectors, and the next segment overwrites the
// excess, so that a short segment costs no mispredicted branch.

#include "ops/segments/repeat_interleave.h"

#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

// The copies of a single unit that are written at once.
template <class Unit>
constexpr int kBurst = least<int>(64 / sizeof(Unit), 32);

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
void repeat_portion(const RepeatInterleavePlan& plan, const Portion& portion, uint32_t part) {
  const Partition& partition = plan.partition;
  const int64_t stride = kOneUnit ? 1 : plan.slice_bytes / sizeof(Unit);
  const int64_t skipped = kOneUnit ? 0 : int64_t{part} * plan.part_bytes / sizeof(Unit);
  const ptrdiff_t units =
      kOneUnit ? 1 : least<int64_t>(plan.part_bytes / sizeof(Unit), stride - skipped);
  const int first = portion.begin, last = portion.end;
  const Fill fill = plan.fill;
  const int64_t source_units = partition.segments * stride, row_units = (last - first) * units;
  const Unit* source = reinterpret_cast<const Unit*>(plan.source) + portion.row * source_units;
  Unit* out = reinterpret_cast<Unit*>(plan.result) +
              (portion.row * partition.size + first) * stride + skipped;
  // Several rows are whole and consecutive, so the excess of one may reach into the next.
  Unit* const limit = out + portion.rows * row_units;

  SegmentReader segments(partition, portion);
  for (int64_t row = portion.row; out < limit; ++row, source += source_units) {
    Unit* const row_end = out + row_units;
    const int last_roomy = least<int64_t>(last, first + (limit - out) - kBurst<Unit>);
    segments.for_each(row, [&](int segment, int begin, int end) {
      if (kOneUnit && first <= begin && end <= last_roomy) [[likely]] {
        write_bursts(source[segment], end - begin, out);
        out += end - begin;
        return true;
      }
      if (end >= first) {
        const int count = least(end, last) - most(begin, first);
        write_copies(source + segment * stride + skipped, units, count, out, limit);
        out += count * units;
      }
      return end < last;
    });

    if (kOneUnit && fill.width == sizeof(Unit) && last_roomy == last) {
      write_bursts(*reinterpret_cast<const Unit*>(fill.of_row(row)), row_end - out, out);
    } else {
      visit_width(fill.width, [&]<class Element>(Element) {
        std::fill(reinterpret_cast<Element*>(out), reinterpret_cast<Element*>(row_end),
                  *reinterpret_cast<const Element*>(fill.of_row(row)));
      });
    }
    out = row_end;
  }
}

template <class Unit>
void repeat_slices(const RepeatInterleavePlan& plan, const Threads& threads) {
  const auto repeat =
      plan.slice_bytes == sizeof(Unit) ? repeat_portion<Unit, true> : repeat_portion<Unit, false>;
  for_each_portion(plan, plan.source_bytes + plan.result_bytes, threads,
                   [&](const Portion& portion, uint32_t part) { repeat(plan, portion, part); });
}

}  // namespace

void run(const RepeatInterleavePlan& plan, const Threads& threads) {
  if (plan.kernel != RepeatInterleavePlan::Kernel::kSlices) no_such_kernel();
  visit_width(plan.unit_bytes, [&]<class Unit>(Unit) { repeat_slices<Unit>(plan, threads); });
}

}  // namespace baracuda::cpu
