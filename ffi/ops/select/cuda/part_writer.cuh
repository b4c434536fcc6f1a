// Writes one part of some consecutive slices. Neighbouring threads take neighbouring units, so the
// stores are coalesced whatever the mask holds, and the loads ascend.

#pragma once

#include "ops/select/cuda/tiles.cuh"

namespace baracuda::cuda {

// Stands for a slice that has no source.
inline constexpr int kNoSlice = -1;

// Calls `store(i, load(i))` for `count` units. Each warp's stores start on a sector of `to`.
template <class Unit, class Load, class Store>
JB_DEVICE void move_units(const Unit* to, int count, Load load, Store store) {
  constexpr int kThreads = kSelectThreads, kBatch = sizeof(Unit) > 4 ? 4 : 8;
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

template <class Unit, class Load>
JB_DEVICE void write_units(Unit* to, int count, Load load) {
  move_units(to, count, load, [&](int i, Unit value) { store_global(to + i, value); });
}

template <class Unit>
class PartWriter {
 public:
  JB_DEVICE PartWriter(const Selection& plan, uint32_t part)
      : plan_(plan),
        pitch_(plan.slice_bytes / sizeof(Unit)),
        first_unit_(int64_t{part} * plan.units_per_part.divisor),
        units_(
            static_cast<int>(least<int64_t>(plan.units_per_part.divisor, pitch_ - first_unit_))) {}

  JB_DEVICE int units() const { return units_; }

  // The part's units of a slice, which counts through all rows.
  JB_DEVICE Unit* result(int64_t slice) const {
    return reinterpret_cast<Unit*>(plan_.result) + slice * pitch_ + first_unit_;
  }

  // Writes `slices` from the result's `first` on. The `i`th is the one that lies `slice_of(i)`
  // after the source's `origin`, or else all `padding`.
  template <class SliceOf>
  JB_DEVICE void copy(int64_t first, int slices, int64_t origin, Unit padding,
                      SliceOf slice_of) const {
    const Unit* from = reinterpret_cast<const Unit*>(plan_.source) + origin * pitch_ + first_unit_;
    Unit* to = result(first);
    const auto fetch = [&](int i, auto pitch, int unit) {
      const int slice = slice_of(i);
      return slice == kNoSlice ? padding : from[slice * pitch + unit];
    };
    const Divider by_units = plan_.units_per_part;
    if (pitch_ == 1) {
      write_units(to, slices, [&](int i) { return fetch(i, 1u, 0); });
    } else if (plan_.num_parts.divisor == 1) {
      write_units(to, slices * units_, [&](uint32_t i) {
        const int unit = by_units.take_digit(i);
        return fetch(i, by_units.divisor, unit);
      });
    } else {
      // The last part may have fewer units than the others, and then writes its last again.
      const auto unit_of = [&](uint32_t& i) {
        return least<int>(by_units.take_digit(i), units_ - 1);
      };
      move_units(
          to, slices * by_units.divisor,
          [&](uint32_t i) {
            const int unit = unit_of(i);
            return fetch(i, pitch_, unit);
          },
          [&](uint32_t i, Unit value) {
            const int unit = unit_of(i);
            store_global(to + i * pitch_ + unit, value);
          });
    }
  }

 private:
  const Selection& plan_;
  int64_t pitch_, first_unit_;
  int units_;
};

}  // namespace baracuda::cuda
