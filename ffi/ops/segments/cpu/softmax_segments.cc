// The softmax of each segment on the CPU, and its derivative. A task reduces a segment, and reads
// it again, mostly from the cache, to write the results. `R` is a reducer with a normaliser.

#include "ops/segments/softmax_segments.h"

#include "ops/segments/cpu/fold.h"
#include "ops/segments/cpu/portions.h"

namespace baracuda::cpu {
namespace {

template <class R, bool kOne>
JB_INLINE void apply_normalisers(const Slices<R, kOne> slices, const typename R::State* states,
                                 typename R::Term* __restrict result, int64_t begin, int count) {
  const SideBySide<R, kOne> lanes(slices, count);
  StatesByField<R, lanes.kMaxLanes> normalisers;
  for (int i = 0; i < slices.features(); ++i) normalisers.set(i, R::normaliser(states[i]));
  lanes.repeat([&](int to, int from) { normalisers.set(to, normalisers.get(from)); });
  lanes.for_each([&](int slot, int i) {
    result[slot * slices.stride() + i] = R::apply(normalisers.get(i), slices.term(begin + slot, i));
  });
}

template <class R, bool kOne>
void normalise_portion(const SoftmaxSegmentsPlan& plan, const Portion& portion, uint32_t part) {
  const Slices<R, kOne> slices(plan, part);
  alignas(64) typename Slices<R, kOne>::States states;
  const auto normalise = [&](int64_t begin, int count) {
    fold(R{}, slices, states.data(), begin, count);
    apply_normalisers(slices, states.data(), slices.result_at(plan, begin), begin, count);
  };
  SegmentReader(plan.partition, portion).for_all(normalise, [&](int64_t begin, int64_t count) {
    slices.clear(plan, begin, count);
  });
}

template <class R>
void normalise_slices(const SoftmaxSegmentsPlan& plan, const Threads& threads) {
  const auto normalise =
      plan.features == 1 ? normalise_portion<R, true> : normalise_portion<R, false>;
  for_each_portion(plan, 2 * plan.source_bytes, threads,
                   [&](const Portion& portion, uint32_t part) { normalise(plan, portion, part); });
}

}  // namespace

void run(const SoftmaxSegmentsPlan& plan, const Threads& threads) {
  plan.visit_reducer([&]<class R>(R) { normalise_slices<R>(plan, threads); });
}

}  // namespace baracuda::cpu
