// Writes one part of some consecutive slices. Neighbouring threads take neighbouring units, so the
// stores are coalesced whatever the mask holds, and the loads ascend.

#pragma once

#include "ops/select/cuda/tiles.cuh"

namespace baracuda::cuda {

template <class Unit>
class PartWriter {
  static constexpr int kThreads = kSelectThreads;

 public:
  JB_DEVICE PartWriter(const Selection& plan, uint32_t part)
      : plan_(plan),
        pitch_(plan.slice_bytes / sizeof(Unit)),
        first_unit_(int64_t{part} * plan.units_per_part.divisor),
        units_(
            static_cast<int>(least<int64_t>(plan.units_per_part.divisor, pitch_ - first_unit_))) {}

  // The part's units of a slice, which counts through all the rows of the source or of the result.
  JB_DEVICE const Unit* source(int64_t slice) const {
    return reinterpret_cast<const Unit*>(plan_.source) + slice * pitch_ + first_unit_;
  }
  JB_DEVICE Unit* result(int64_t slice) const {
    return reinterpret_cast<Unit*>(plan_.result) + slice * pitch_ + first_unit_;
  }
  JB_DEVICE int64_t pitch() const { return pitch_; }
  JB_DEVICE int units() const { return units_; }

  // `fetch(i, unit)` gives a unit of the `i`th slice after `first`.
  template <class Fetch>
  JB_DEVICE void write(int64_t first, int slices, Fetch fetch) const {
    if (pitch_ == 1) {
      Unit* to = result(first);
      return in_batches(
          to, slices, [&](int i) { return fetch(i, 0); },
          [&](int i, Unit value) { store_global(to + i, value); });
    }
    const Divider by_units = plan_.units_per_part;
    Unit* to = result(first);
    // The last part may have fewer units than the others.
    const auto locate = [&](uint32_t i, auto use) {
      const int unit = by_units.take_digit(i);
      return use(static_cast<int>(i), least(unit, units_ - 1));
    };
    in_batches(
        to, units_ > 0 ? slices * by_units.divisor : 0, [&](int i) { return locate(i, fetch); },
        [&](int i, Unit value) {
          locate(i, [&](int slice, int unit) { store_global(to + slice * pitch_ + unit, value); });
        });
  }

 private:
  // Each warp's stores start on a sector.
  template <class Load, class Store>
  JB_DEVICE static void in_batches(const Unit* to, int count, Load load, Store store) {
    constexpr int kBatch = sizeof(Unit) > 4 ? 4 : 8;
    JB_NO_UNROLL
    for (int i = (thread_index() - warp_skew(to)) & (kThreads - 1); i < count;
         i += kBatch * kThreads) {
      Unit batch[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        if (i + k * kThreads < count) batch[k] = load(i + k * kThreads);
      }
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        if (i + k * kThreads < count) store(i + k * kThreads, batch[k]);
      }
    }
  }

  const Selection& plan_;
  int64_t pitch_, first_unit_;
  int units_;
};

}  // namespace baracuda::cuda
