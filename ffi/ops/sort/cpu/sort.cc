// `unique` on the CPU.
//
// In the plainest calls, each short row is sorted into a buffer on the stack and encoded from
// there, and neither sort has a branch that depends on the keys. In the others, a row of a few keys
// is ranked, and a longer one goes by its digits: threads take whole rows, or share each of a few.

#include "cpu/run_heads.h"
#include "cpu/short_rows.h"
#include "ops/sort/cpu/ranked_rows.h"
#include "ops/sort/cpu/sort_row.h"
#include "ops/sort/cpu/unique_row.h"
#include "ops/sort/ordinals.h"

namespace baracuda::cpu {
namespace {

// Sorts each row by insertion, with a minimum and a maximum in place of each comparison.
template <class Key>
void insert_rows(const SortPlan& plan, const Key* keys, int rows, Key* sorted) {
  const int length = plan.length;
  visit_ordinals<Key>(plan, [&](auto ordinals) {
    for (int row = 0; row < rows; ++row, keys += length, sorted += length) {
      Ordinal<Key> items[kMaxInsertedLength];
      for (int i = 0; i < length; ++i) {
        Ordinal<Key> largest = ordinals.of(keys[i], i);
        for (int k = 0; k < i; ++k) {
          const Ordinal<Key> item = items[k];
          items[k] = least(item, largest);
          largest = most(item, largest);
        }
        items[i] = largest;
      }
      for (int i = 0; i < length; ++i) sorted[i] = ordinals.key(items[i], keys);
    }
  });
}

template <class Key>
void sort_short_rows(const SortPlan& plan, const Threads& threads) {
  for_each_group(plan, threads, [&](int64_t first_row, int rows, const void* keys) {
    Key sorted[kGroupKeys];
    insert_rows(plan, static_cast<const Key*>(keys), rows, sorted);
    encode_group(plan, first_row, rows, sorted);
  });
}

template <class Key>
void sort_each_row(const SortPlan& plan, const Threads& threads) {
  // Each level of the sort passes over the row again.
  const int64_t bytes =
      plan.length * sizeof(Key) * (1 + plan.levels) + plan.size * (sizeof(Key) + sizeof(int32_t));
  threads.for_each(plan.rows, bytes, [&](int64_t row) {
    Key buffer[1 + kMaxSortedLength + kWordBits];
    buffer[0] = 0;
    sort_row(plan, row, buffer + 1);
    std::fill_n(buffer + 1 + plan.length, kWordBits, 0);
    encode_row<Key, false>(plan, row, buffer + 1);
  });
}

void rank_short_rows(const SortPlan& plan, const Threads& threads) {
  for_each_group(plan, threads, [&](int64_t first_row, int rows, const void*) {
    encode_by_ranking(plan, first_row, rows);
  });
}

void sort_each_row_by_digits(const SortPlan& plan, const Threads& threads) {
  const int64_t bytes = (int64_t{plan.length} + plan.size) * kSortedKeyBytes;
  threads.for_ranges(plan.rows, bytes, [&](int64_t begin, int64_t end) {
    uint64_t stack[2 * kMaxShortSort];
    // The first row's scratch serves the whole range, and stays in the cache.
    uint64_t* scratch =
        plan.length <= kMaxShortSort ? stack : plan.scratch + begin * plan.scratch_words;
    for (int64_t row = begin; row < end; ++row) unique_row(plan, row, scratch, Team());
  });
}

void sort_long_rows(const SortPlan& plan, const Threads& threads) {
  threads.lead([&] {
    const Team team(threads, plan.length);
    for (int64_t row = 0; row < plan.rows; ++row) unique_row(plan, row, plan.scratch, team);
  });
}

}  // namespace

void run(const SortPlan& plan, const Threads& threads) {
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    switch (plan.kernel) {
      case SortPlan::Kernel::kEachRow:
        return sort_each_row<Key>(plan, threads);
      case SortPlan::Kernel::kShortRows:
        return sort_short_rows<Key>(plan, threads);
      case SortPlan::Kernel::kRankedRows:
        return rank_short_rows(plan, threads);
      case SortPlan::Kernel::kEachRowByDigits:
        return sort_each_row_by_digits(plan, threads);
      case SortPlan::Kernel::kLongRows:
        return sort_long_rows(plan, threads);
      default:
        no_such_kernel();
    }
  });
}

}  // namespace baracuda::cpu
