// `group_by` on the CPU: a counting sort. Each tile of a row counts its keys in a table of its own,
// the tables become cursors, and each tile writes its places. A row with far more groups than keys
// is sorted by digits instead. Threads take whole rows, or share each of a few long ones.

#include "ops/sort/group.h"

#include <utility>

#include "cpu/prefetch.h"
#include "ops/sort/cpu/radix_sort.h"

namespace baracuda::cpu {
namespace {

// Tables are this many entries apart at least, so that no two threads write to one cache line.
constexpr int64_t kTableGap = 32;
// The entries that a table may have beyond its row's share of the scratch, which are on the stack.
constexpr int kSpareEntries = 16;

// The keys that are left out form one more group, `limit`.
template <class Key>
struct GroupsOf {
  const Key* keys;
  uint32_t limit;

  size_t operator[](ptrdiff_t place) const { return least<uint64_t>(keys[place], limit); }
};

template <class Key>
JB_INLINE void count_keys(GroupsOf<Key> groups, int begin, int end, int32_t* table) {
  std::fill_n(table, groups.limit + size_t{1}, 0);
#pragma GCC unroll 4
  for (int place = begin; place < end; ++place) ++table[groups[place]];
}

template <class Key>
JB_INLINE void write_places(GroupsOf<Key> groups, int begin, int end, int32_t* cursors,
                            int32_t* order, int32_t* inverse) {
  for (int place = begin; place < end; ++place) {
    const int32_t slot = cursors[groups[place]]++;
    order[slot] = place;
    if (inverse) inverse[place] = slot;
    prefetch_next_line(order + slot);
  }
}

// Stores the sums of the tables in `counts`, and replaces each entry with where its keys begin.
JB_INLINE void make_cursors(int32_t* tables, int64_t stride, int tiles, int64_t limit,
                            int32_t* counts) {
  int32_t total = 0;
  for (int64_t group = 0; group <= limit; ++group) {
    const int32_t before = total;
    total += std::exchange(tables[group], total);
    for (int tile = 1; tile < tiles; ++tile) {
      total += std::exchange(tables[tile * stride + group], total);
    }
    if (group < limit) counts[group] = total - before;
  }
}

template <class Key>
void group_by_counting(GroupsOf<Key> groups, int length, const Groups& row, int32_t* tables,
                       int64_t stride, const Team& team) {
  if (int64_t{groups.limit} < row.num_groups)
    std::fill(row.counts + groups.limit, row.counts + row.num_groups, 0);
  if (team.tiles() == 1) {
    // The same steps inlined, which matters in rows of a few keys.
    count_keys(groups, 0, length, tables);
    make_cursors(tables, stride, 1, groups.limit, row.counts);
    return write_places(groups, 0, length, tables, row.order, row.inverse);
  }
  team.split(length, [&](int tile, int begin, int end) {
    count_keys(groups, begin, end, tables + tile * stride);
  });
  make_cursors(tables, stride, team.tiles(), groups.limit, row.counts);
  team.split(length, [&](int tile, int begin, int end) {
    write_places(groups, begin, end, tables + tile * stride, row.order, row.inverse);
  });
}

// Each item has a group above a place, of 32 bits each.
void group_items(uint64_t* items, int length, uint32_t limit, const Groups& row, const Team& team) {
  sort_items(items, items + length, length, 32, 32 + std::bit_width(limit), team);
  team.split(row.num_groups,
             [&](int, int begin, int end) { std::fill(row.counts + begin, row.counts + end, 0); });
  for (int i = 0; i < length && items[i] >> 32 < limit; ++i) ++row.counts[items[i] >> 32];
  team.split(length, [&](int, int begin, int end) {
    for (int i = begin; i < end; ++i) row.order[i] = int32_t(items[i]);
    for (int i = begin; row.inverse && i < end; ++i) row.inverse[int32_t(items[i])] = i;
  });
}

void group_rows(const GroupPlan& plan, int64_t begin, int64_t end, uint64_t* scratch,
                const Team& team) {
  const int length = plan.keys.length;
  const uint32_t limit = plan.keys.limit;
  const int64_t entries = 2 * plan.scratch_words, stride = limit + kTableGap;
  const bool counts = limit < entries + (length <= kMaxShortSort ? kSpareEntries : 0);
  const Team counters = team.at_most(entries / stride);
  visit_width<8>(plan.keys.width, [&]<class Key>(Key) {
    for (int64_t number = begin; number < end; ++number) {
      const GroupsOf<Key> groups = {reinterpret_cast<const Key*>(plan.keys.data) + number * length,
                                    limit};
      Groups row = plan.groups;
      row.order += number * length;
      row.counts += number * row.num_groups;
      if (row.inverse) row.inverse += number * length;
      if (counts) {
        group_by_counting(groups, length, row, reinterpret_cast<int32_t*>(scratch), stride,
                          counters);
      } else {
        for (int i = 0; i < length; ++i) scratch[i] = uint64_t{groups[i]} << 32 | i;
        group_items(scratch, length, limit, row, team);
      }
    }
  });
}

void group_each_row(const GroupPlan& plan, const Threads& threads) {
  const int64_t bytes =
      plan.keys.length * kSortedKeyBytes + plan.groups.num_groups * sizeof(int32_t);
  threads.for_ranges(plan.keys.rows, bytes, [&](int64_t begin, int64_t end) {
    uint64_t stack[2 * kMaxShortSort + kSpareEntries / 2];
    // The first row's scratch serves the whole range, and stays in the cache.
    const bool is_short = plan.keys.length <= kMaxShortSort;
    group_rows(plan, begin, end, is_short ? stack : plan.scratch + begin * plan.scratch_words,
               Team());
  });
}

void group_long_rows(const GroupPlan& plan, const Threads& threads) {
  threads.lead(
      [&] { group_rows(plan, 0, plan.keys.rows, plan.scratch, Team(threads, plan.keys.length)); });
}

}  // namespace

void run(const GroupPlan& plan, const Threads& threads) {
  switch (plan.kernel) {
    case GroupPlan::Kernel::kEachRow:
      return group_each_row(plan, threads);
    case GroupPlan::Kernel::kLongRows:
      return group_long_rows(plan, threads);
    default:
      no_such_kernel();
  }
}

}  // namespace baracuda::cpu
