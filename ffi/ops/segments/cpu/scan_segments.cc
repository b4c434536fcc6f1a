// The running reduction of each segment on the CPU. A task takes whole segments, and a long one is
// cut into the same tree as for a reduction. `R` is a reducer.

#include "ops/segments/scan_segments.h"

#include "ops/segments/cpu/fold.h"
#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

template <class R, bool kOne>
class Scanner {
  using States = typename Slices<R, kOne>::States;

 public:
  Scanner(const ScanSegmentsPlan& plan, const R& reducer, uint32_t part)
      : plan_(plan), reducer_(reducer), slices_(plan, part), step_(plan.reverse ? -1 : 1) {}

  void scan_portion(const Portion& portion) const {
    States nothing, total;
    std::fill_n(nothing.data(), slices_.features(), R::identity());
    SegmentReader(plan_.partition, portion)
        .for_all(
            [&](int64_t begin, int count) {
              const int64_t first = plan_.reverse ? begin + count - 1 : begin;
              count <= kLeafSlots ? scan_leaf(nothing, total, first, count)
                                  : scan_tree(nothing, total, first, count);
            },
            [&](int64_t begin, int64_t count) { slices_.clear(plan_, begin, count); });
  }

 private:
  // These scan `count` slots that follow the states `earlier`, and leave their own in `total`.

  JB_INLINE void scan_leaf(const States& earlier, States& total, int64_t slot, int count) const {
    const R reducer = reducer_;
    const Slices<R, kOne> slices = slices_;
    typename R::State single = R::identity();
    typename R::State* __restrict own = kOne ? &single : total.data();
    std::fill_n(own, slices.features(), R::identity());
    typename R::Term* __restrict result = slices.result_at(plan_, 0);
    for (const int step = step_; count > 0; --count, slot += step) {
      for (int i = 0; i < slices.features(); ++i) {
        own[i] = R::combine(own[i], reducer.lift(slices.term(slot, i), 0));
        result[slot * slices.stride() + i] = reducer.finish(R::combine(earlier[i], own[i]), 0);
      }
    }
    if (kOne) total[0] = single;
  }

  [[gnu::noinline]] void scan_tree(const States& earlier, States& total, int64_t slot,
                                   int count) const {
    if (count <= kLeafSlots) return scan_leaf(earlier, total, slot, count);
    const int features = slices_.features();
    States so_far, branch;
    std::fill_n(total.data(), features, R::identity());
    for (const int most = branch_slots(count); count > 0; count -= most, slot += step_ * most) {
      for (int i = 0; i < features; ++i) so_far[i] = R::combine(earlier[i], total[i]);
      scan_tree(so_far, branch, slot, least(most, count));
      for (int i = 0; i < features; ++i) total[i] = R::combine(total[i], branch[i]);
    }
  }

  const ScanSegmentsPlan& plan_;
  const R reducer_;
  const Slices<R, kOne> slices_;
  const int step_;
};

template <class R>
void scan_slices(const ScanSegmentsPlan& plan, const R& reducer, const Threads& threads) {
  for_each_portion(
      plan, 2 * plan.source_bytes, threads, [&](const Portion& portion, uint32_t part) {
        plan.features == 1 ? Scanner<R, true>(plan, reducer, part).scan_portion(portion)
                           : Scanner<R, false>(plan, reducer, part).scan_portion(portion);
      });
}

}  // namespace

void run(const ScanSegmentsPlan& plan, const Threads& threads) {
  plan.visit_reducer([&](const auto& reducer) { scan_slices(plan, reducer, threads); });
}

}  // namespace baracuda::cpu
