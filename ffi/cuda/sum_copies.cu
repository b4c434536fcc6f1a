// repeat's gradient on CUDA.
//
// A block brings a few of a tile's copies at a time to shared memory, where their different
// alignments no longer matter, and adds them in registers. It then folds the repeated axes inside
// the tile. There are no atomics: the order of the additions follows from the plan.

#include "cuda/spans.cuh"
#include "cuda/sums.cuh"

namespace baracuda::cuda {
namespace {

// The copies in flight for each block. With four blocks on a multiprocessor, this fills the bus.
constexpr int kBatchBytes = 48 * 1024;

// Adds the terms of each of a tile's `size` results, and hands the sums to `write`.
template <class Term, class Write>
JB_DEVICE void fold(const SumCopiesPlan& plan, const Term* tile, int size, Lanes lanes,
                    Write write) {
  // Results for each thread, which share the work of finding the next term.
  constexpr int kAtOnce = 4;
  const int terms = plan.num_terms;
  // Rows an even number of terms apart would meet on a few banks, so each starts on another term.
  int rotation = 0;
  if (plan.row_stride / plan.row_length % 2 == 0) {
    rotation = lanes.lane() / plan.row_length * most(kWarpSize >> lanes.shift, 1) % terms;
  }

  JB_NO_UNROLL
  for (int start = 0; start < size; start += kAtOnce * kThreads) {
    const int first = start + lanes.lane();
    uint32_t offsets[kAtOnce];
    plan.first_term.apply(first, [&](int i) { return i << lanes.shift; }, 0, offsets);
    JB_UNROLL
    for (int i = 0; i < kAtOnce; ++i)
      offsets[i] = first + (i << lanes.shift) < size ? offsets[i] : 0;

    Pack<Accumulator<Term>, kAtOnce> sums = {};
    JB_NO_UNROLL
    for (int j = lanes.level(); j < terms; j += lanes.depth()) {
      const Term* next = tile + plan.next_term(j + rotation - (j + rotation < terms ? 0 : terms));
      JB_UNROLL
      for (int i = 0; i < kAtOnce; ++i) sums[i] += to_accumulator(next[offsets[i]]);
    }
    lanes.add_levels(sums);
    if (lanes.level() > 0) return;
    JB_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + (i << lanes.shift) < size) write(first + (i << lanes.shift), sums[i]);
    }
  }
}

template <class T>
JB_DEVICE const std::byte* start_copy(const SumCopiesPlan& plan, Stretch copy, std::byte* stage) {
  return start_span({plan.source, plan.source_bytes}, plan.source + copy.start * sizeof(T),
                    copy.size * sizeof(T), stage);
}

// For tiles that have a single copy.
template <class T>
__global__ void __launch_bounds__(kThreads)
    fold_tiles(const __grid_constant__ SumCopiesPlan plan, Lanes lanes) {
  const Tile tile = plan.tiling.tile(blockIdx.x);
  const std::byte* staged = start_copy<T>(plan, tile.big, dynamic_shared());
  finish_spans();
  T* result = reinterpret_cast<T*>(plan.result) + tile.small.start;
  fold(plan, reinterpret_cast<const T*>(staged), tile.small.size, lanes,
       [&](int i, Accumulator<T> sum) { result[i] = from_accumulator<T>(sum); });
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
      add_into(sums, bit_cast<VectorOf<T>>(vector));
    });
  }

  JB_DEVICE void write_rounded(T* out, int size) {
    for_each(size, [&](int at, Pack<Sum, kSize>& sums) { store(out + at, rounded<T>(sums)); });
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

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    sum_tiles(const __grid_constant__ SumCopiesPlan plan, Lanes lanes, uint32_t batch) {
  using Sum = Accumulator<T>;
  uint32_t number = blockIdx.x;
  const uint32_t group = plan.groups.count.take_digit(number);
  const Tile tile = plan.tiling.tile(number);
  const int stage = stage_bytes(plan.tiling.max_big * sizeof(T));
  std::byte* const shared = dynamic_shared();

  TileSums<T> sums;
  const uint32_t end = least((group + 1) * plan.groups.size, plan.tiling.num_copies);
  JB_NO_UNROLL
  for (uint32_t first = group * plan.groups.size; first < end; first += batch) {
    const int count = least(batch, end - first);
    JB_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      start_copy<T>(plan, plan.tiling.copy(tile, first + i), shared + i * stage);
    }
    finish_spans();
    JB_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      const Stretch copy = plan.tiling.copy(tile, first + i);
      sums.add(shared + i * stage, phase_of(plan.source + copy.start * sizeof(T)), copy.size);
    }
    __syncthreads();
  }

  T* result = reinterpret_cast<T*>(plan.result) + tile.small.start;
  if (plan.num_terms == 1 && !plan.partials) {
    sums.write_rounded(reinterpret_cast<T*>(shared), tile.big.size);
    __syncthreads();
    return store_span(result, shared, tile.small.size * sizeof(T));
  }
  sums.write(reinterpret_cast<Sum*>(shared), tile.big.size);
  __syncthreads();
  const int64_t first_partial = group * plan.result_size + tile.small.start;
  fold(plan, reinterpret_cast<const Sum*>(shared), tile.small.size, lanes, [&](int i, Sum sum) {
    if (plan.partials) {
      reinterpret_cast<Sum*>(plan.partials)[first_partial + i] = sum;
    } else {
      result[i] = from_accumulator<T>(sum);
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_groups(const Accumulator<T>* partials, int groups, T* result, int64_t size, Lanes lanes) {
  const int64_t i = (int64_t{blockIdx.x} << lanes.shift) + lanes.lane();
  Pack<Accumulator<T>, 1> sum = {};
  if (i < size) sum[0] = sum_column(partials + i, size, lanes.level(), groups, lanes.depth());
  lanes.add_levels(sum);
  if (i < size && lanes.level() == 0) result[i] = from_accumulator<T>(sum[0]);
}

template <class T>
void launch_sums(const SumCopiesPlan& plan, cudaStream_t stream) {
  using Sum = Accumulator<T>;
  const int elements = plan.tiling.max_big, stage = stage_bytes(elements * sizeof(T));
  const Lanes lanes = Lanes::at_least(ceil_div(plan.tiling.max_small, 4));
  if (plan.tiling.num_copies == 1) {
    return launch(fold_tiles<T>, plan.num_blocks, stage, stream, plan, lanes);
  }

  const int batch = least<int64_t>(kBatchBytes / stage, plan.groups.size);
  const bool stages_sums = plan.num_terms > 1 || plan.partials;
  const int sum_bytes = stages_sums ? round_up(elements, kVectorBytes) * sizeof(Sum) : 0;
  launch(sum_tiles<T>, plan.num_blocks, most(batch * stage, sum_bytes), stream, plan, lanes, batch);
  if (!plan.partials) return;

  // Each thread adds about eight partial sums, as long as a lane's neighbours fill a sector.
  const int groups = plan.groups.count.divisor;
  const Lanes columns =
      Lanes::at_least(least<int64_t>(plan.result_size, most(8 * kThreads / groups, 8)));
  launch(sum_groups<T>, ceil_div(plan.result_size, columns.count()), 0, stream,
         reinterpret_cast<const Sum*>(plan.partials), groups, reinterpret_cast<T*>(plan.result),
         plan.result_size, columns);
}

}  // namespace

void run(const SumCopiesPlan& plan, cudaStream_t stream) {
  if (plan.num_blocks == 0) return;
  visit_summand(plan.dtype, [&]<class T>(T) { launch_sums<T>(plan, stream); });
}

}  // namespace baracuda::cuda
