// repeat's gradient on CUDA.
//
// A block brings a few of a tile's copies at a time to shared memory, where their different
// alignments no longer matter, and adds them in registers. It then folds the repeated axes inside
// the tile. A tile with few copies is folded straight from them. There are no atomics: the order of
// the additions follows from the plan.

#include "cuda/destination.cuh"
#include "cuda/staging.cuh"
#include "cuda/stream.h"
#include "ops/tiles/cuda/fold.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = kSumThreads;

// The threads that stage a copy together: a warp or a block.
template <int kSize>
struct Team {};

// For tiles whose copies all fit in shared memory, where they are just more terms.
template <class T, int kAtOnce>
__global__ void __launch_bounds__(kFoldThreads)
    fold_tiles(const __grid_constant__ SumCopiesPlan plan,
               const __grid_constant__ Fold<kFoldThreads, kAtOnce> fold) {
  const Tile tile = plan.tiling.tile(blockIdx.x);
  const auto start_copy = [&]<int kTeam>(Team<kTeam>, uint32_t number, Stretch copy) {
    std::byte* stage = dynamic_shared() + number * stage_bytes(plan.tiling.max_big * sizeof(T));
    fold.template enter<kTeam>(
        plan, number,
        start_span<kTeam>({plan.source, plan.source_bytes},
                          reinterpret_cast<const T*>(plan.source) + copy.start, copy.size, stage));
  };
  if (plan.tiling.num_copies == 1) {
    start_copy(Team<kFoldThreads>{}, 0, tile.big);
  } else {
    JB_NO_UNROLL
    for (uint32_t i = threadIdx.x / kWarpSize; i < plan.tiling.num_copies;
         i += kFoldThreads / kWarpSize) {
      start_copy(Team<kWarpSize>{}, i, plan.tiling.copy(tile, i));
    }
  }
  finish_spans();
  fold.template apply<T>(plan, reinterpret_cast<T*>(plan.result), tile.small);
}

// A thread's part of the sum of a tile's copies.
template <class T>
class TileSums {
  using Sum = Accumulator<T>;
  static constexpr int kSize = kVectorBytes / sizeof(T);
  static constexpr int kVectors = sum_tile_elements(sizeof(T)) / kSize / kThreads;

 public:
  JB_DEVICE void add(const std::byte* stage, int phase, int size) {
    for_each(size, [&](int at, Pack<Sum, kSize>& sums) {
      const std::byte* from = stage + at * sizeof(T);
      Vector vector = phase == 0 ? load<Vector>(from) : load_shifted(from, phase);
      if (at + kSize > size) vector = splice(vector, {}, (size - at) * sizeof(T));
      combine_into<SumOf<T>>(sums, bit_cast<VectorOf<T>>(vector));
    });
  }

  JB_DEVICE void write_rounded(T* out, int size) {
    for_each(size,
             [&](int at, Pack<Sum, kSize>& sums) { store(out + at, finished<SumOf<T>>(sums)); });
  }

  JB_DEVICE void write(Sum* out, int size) {
    for_each(size, [&](int at, Pack<Sum, kSize>& sums) {
      const auto vectors = bit_cast<Pack<Vector, sizeof(Sum) / sizeof(T)>>(sums);
      JB_UNROLL
      for (size_t i = 0; i < sizeof(Sum) / sizeof(T); ++i) {
        reinterpret_cast<Vector*>(out + at)[i] = vectors[i];
      }
    });
  }

 private:
  template <class Visit>
  JB_DEVICE void for_each(int size, Visit visit) {
    JB_UNROLL
    for (int k = 0; k < kVectors; ++k) {
      const int at = (k * kThreads + thread_index()) * kSize;
      if (at < size) visit(at, sums_[k]);
    }
  }

  Pack<Sum, kSize> sums_[kVectors] = {};
};

// A copy of a tile as whole vectors. One thread works it out for the block.
struct alignas(kVectorBytes) Copy {
  const std::byte* aligned;
  int size;
  uint16_t bytes;
  uint8_t phase;
  bool is_inner;
};

// Adds the copies `first`, `first + step` and so on, `count` of them, at most one for each thread.
// The next `batch` loads while this one is added.
template <class T>
JB_DEVICE void add_copies(const SumCopiesPlan& plan, const Tile& tile, uint32_t first,
                          uint32_t step, int count, int batch, TileSums<T>& sums) {
  __shared__ Copy copies[kThreads];
  const Input input = {plan.source, plan.source_bytes};
  if (thread_index() < count) {
    const Stretch copy = plan.tiling.copy(tile, first + thread_index() * step);
    const std::byte* from = plan.source + copy.start * sizeof(T);
    const int phase = phase_of(from), bytes = whole_vectors(phase + copy.size * sizeof(T));
    copies[thread_index()] = {from - phase, copy.size, static_cast<uint16_t>(bytes),
                              static_cast<uint8_t>(phase), input.holds(from - phase, bytes)};
  }
  __syncthreads();

  const int stage = stage_bytes(plan.tiling.max_big * sizeof(T));
  // Teams of `kTeam` threads take turns with the copies of a batch.
  const auto for_batch = [&]<int kTeam>(Team<kTeam>, int start, int half, auto visit) {
    constexpr int kTeams = kThreads / kTeam;
    const int team = kTeams == 1 ? 0 : threadIdx.x / kTeam;
    std::byte* at = dynamic_shared() + (half * batch + team) * stage;
    JB_NO_UNROLL
    for (int i = most(start, 0) + team; i < least(start + batch, count);
         i += kTeams, at += kTeams * stage) {
      visit(copies[i], at);
    }
  };
  const auto start_batch = [&]<int kTeam>(Team<kTeam> team, int start, int half) {
    for_batch(team, start, half, [&](Copy copy, std::byte* at) {
      at += first_offset<kTeam>();
      if (copy.is_inner) return start_inner_vectors<kTeam>(copy.aligned, copy.bytes, at);
      start_vectors<kTeam>(input, copy.aligned, copy.bytes, at);
    });
  };
  JB_NO_UNROLL
  for (int start = -batch, half = 1; start < count; start += batch, half ^= 1) {
    // Each thread repeats a copy's set-up, which for a short one is most of the work.
    batch > 1 ? start_batch(Team<kWarpSize>{}, start + batch, half ^ 1)
              : start_batch(Team<kThreads>{}, start + batch, half ^ 1);
    finish_spans</*kLeft=*/1>();
    for_batch(Team<kThreads>{}, start, half,
              [&](Copy copy, std::byte* at) { sums.add(at, copy.phase, copy.size); });
    __syncthreads();
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    sum_tiles(const __grid_constant__ SumCopiesPlan plan,
              const __grid_constant__ Fold<kThreads, kFoldedAtOnce> fold) {
  using Sum = Accumulator<T>;
  uint32_t number = blockIdx.x;
  const uint32_t group = plan.groups.count.take_digit(number), groups = plan.groups.count.divisor;
  const Tile tile = plan.tiling.tile(number);
  std::byte* const shared = dynamic_shared();

  // The groups take turns, so that together they read memory in order.
  TileSums<T> sums;
  const int count = plan.groups.count.divide(plan.tiling.num_copies - 1 - group) + 1;
  JB_NO_UNROLL
  for (int done = 0; done < count; done += kThreads) {
    add_copies(plan, tile, group + done * groups, groups, least(count - done, kThreads), plan.batch,
               sums);
  }

  T* result = reinterpret_cast<T*>(plan.result);
  if (plan.num_terms == 1 && !plan.partials) {
    sums.write_rounded(reinterpret_cast<T*>(shared), tile.big.size);
    __syncthreads();
    return store_span<kThreads>(result + tile.small.start, shared, tile.small.size * sizeof(T));
  }
  sums.write(reinterpret_cast<Sum*>(shared), tile.big.size);
  fold.enter<kThreads>(plan, 0, reinterpret_cast<const Sum*>(shared));
  __syncthreads();
  if (!plan.partials) return fold.apply<Sum>(plan, result, tile.small);
  Sum* partials = reinterpret_cast<Sum*>(plan.partials) + group * plan.result_size;
  if (plan.num_terms == 1) {
    return store_span<kThreads>(partials + tile.small.start, shared, tile.small.size * sizeof(Sum));
  }
  fold.apply<Sum>(plan, partials, tile.small);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_groups(const Accumulator<T>* partials, int groups, T* result, int64_t size,
               Lanes<kThreads> lanes) {
  const int64_t i = (int64_t{blockIdx.x} << lanes.shift) + lanes.lane();
  Pack<Accumulator<T>, 1> sum = {};
  if (i < size) sum[0] = lanes.reduce_level<SumOf<T>>(partials + i, size, groups);
  lanes.combine_levels<SumOf<T>>(sum);
  if (i < size && lanes.level() == 0) result[i] = from_accumulator<T>(sum[0]);
}

template <class T>
void launch_folds(const SumCopiesPlan& plan, const Stream& stream) {
  visit_flag(plan.fold.at_once == kMoreNarrowAtOnce, [&](auto more) {
    constexpr int kAtOnce = sizeof(T) > 2 ? kFoldedAtOnce
                            : more        ? kMoreNarrowAtOnce
                                          : kFewerNarrowAtOnce;
    const Fold<kFoldThreads, kAtOnce> fold(plan);
    stream.launch<fold_tiles<T, kAtOnce>, kFoldThreads>(plan.num_blocks, fold.shared_end(), plan,
                                                        fold);
  });
}

template <class T>
void launch_sums(const SumCopiesPlan& plan, const Stream& stream) {
  const int stage = stage_bytes(plan.tiling.max_big * sizeof(T));
  const int stages = least<int64_t>(2 * plan.batch, plan.groups.size);
  const Fold<kThreads, kFoldedAtOnce> fold(plan);
  stream.launch<sum_tiles<T>, kThreads>(plan.num_blocks, most(stages * stage, fold.shared_end()),
                                        plan, fold);
  if (!plan.has_partials()) return;

  // Each thread adds about eight partial sums, as long as a few lanes share each sector.
  const int groups = plan.groups.count.divisor;
  const auto lanes =
      Lanes<kThreads>::at_least(least<int64_t>(plan.result_size, most(8 * kThreads / groups, 4)));
  stream.launch<sum_groups<T>, kThreads>(ceil_div(plan.result_size, lanes.count()), 0,
                                         reinterpret_cast<const Accumulator<T>*>(plan.partials),
                                         groups, reinterpret_cast<T*>(plan.result),
                                         plan.result_size, lanes);
}

}  // namespace

void run(const SumCopiesPlan& plan, const Stream& stream) {
  visit_sum(plan.dtype, [&]<class T>(SumOf<T>) {
    switch (plan.kernel) {
      case SumCopiesPlan::Kernel::kFoldTiles:
        return launch_folds<T>(plan, stream);
      case SumCopiesPlan::Kernel::kSumTiles:
        return launch_sums<T>(plan, stream);
      default:
        no_such_kernel();
    }
  });
}

}  // namespace baracuda::cuda
