// What a CPU task reads of a plan's operands. `R` is a reducer.
//
// Loops take a copy of it. A store might change one that they only refer to, as far as the compiler
// knows, and they would not vectorise.

#pragma once

#include "cpu/reduce.h"
#include "ops/segments/slices.h"

namespace baracuda::cpu {

// Some features of every slice. With `kOne` there is a single feature,
// which takes a loop of its own that has nothing to multiply.
template <class R, bool kOne>
class Slices {
 public:
  using T = typename R::Term;

  Slices(const SlicesPlan& plan, uint32_t part)
      : skipped_(int64_t{part} * plan.lanes),
        stride_(plan.features),
        features_(static_cast<int>(least<int64_t>(plan.lanes, stride_ - skipped_))),
        first_(reinterpret_cast<const T*>(plan.source) + skipped_),
        second_(reinterpret_cast<const T*>(plan.second_source) + skipped_),
        end_(reinterpret_cast<const T*>(plan.source + plan.source_bytes)) {}

  // The most features, and their states.
  static constexpr int kMaxFeatures = kOne ? 1 : kCpuPartFeatures;
  using States = std::array<typename R::State, kMaxFeatures>;

  JB_INLINE int features() const { return kOne ? 1 : features_; }
  JB_INLINE int64_t stride() const { return kOne ? 1 : stride_; }
  JB_INLINE int64_t skipped() const { return kOne ? 0 : skipped_; }
  JB_INLINE const T* at(int64_t slot) const { return first_ + slot * stride(); }
  JB_INLINE const T* end() const { return end_; }

  // `i` may go on into the next slices, where those are whole.
  JB_INLINE auto term(int64_t slot, ptrdiff_t i) const {
    return term_at<R>(at(slot), second_ + slot * stride(), i);
  }

  // The same features of a result that has the operands' shape.
  JB_INLINE T* result_at(const SlicesPlan& plan, int64_t slot) const {
    return reinterpret_cast<T*>(plan.result) + skipped() + slot * stride();
  }

  JB_INLINE void clear(const SlicesPlan& plan, int64_t slot, int64_t count) const {
    if (features() == stride())
      return void(std::fill_n(result_at(plan, slot), count * stride(), T{}));
    for (; count > 0; --count) std::fill_n(result_at(plan, slot++), features(), T{});
  }

  // Combines `size` terms from `slot` on into as many states.
  JB_INLINE void combine(const R& reducer, typename R::State* __restrict states, int64_t slot,
                         int size, int place) const {
    const auto lift = [reducer, place](auto term) { return reducer.lift(term, place); };
    combine_into<R>(states, at(slot), size, lift);
  }

 private:
  int64_t skipped_, stride_;
  int features_;
  const T *first_, *second_, *end_;
};

}  // namespace baracuda::cpu
