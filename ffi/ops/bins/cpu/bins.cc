// Sums into bins on the CPU. A thread takes whole chunks. Floats are added at twice their
// precision, so a chunk may be as long as the row, and each sum is rounded once.

#include "ops/bins/bins.h"

#include <cmath>

#include "cpu/prefetch.h"
#include "cpu/threads.h"

namespace baracuda::cpu {
namespace {

// The bins of a larger table are fetched so many slices ahead.
constexpr int kCachedTableBytes = 512 * 1024, kSlicesAhead = 16;

// A sum of doubles, and beside it the sum of what each addition rounded off.
struct CompensatedSum {
  double rounded, error;

  void operator+=(double term) {
    const double sum = rounded + term, taken = sum - rounded;
    error += (rounded - (sum - taken)) + (term - taken);
    rounded = sum;
  }

  void operator+=(const CompensatedSum& other) {
    *this += other.rounded;
    error += other.error;
  }

  // An infinite sum has NaN for its error.
  explicit operator double() const { return std::isfinite(error) ? rounded + error : rounded; }
};

template <class T>
using Bin = std::conditional_t<std::is_same_v<T, double>, CompensatedSum,
                               std::conditional_t<std::is_same_v<T, float>, double, T>>;

// `kFeatures` is the plan's number of features, or 0 for any.
template <class T, int kFeatures>
void add_chunk(const BinsPlan& plan, uint32_t number) {
  uint32_t row = number;
  const int column = plan.chunks_per_row.take_digit(row) * plan.chunk_length;
  const int length = least(plan.chunk_length, plan.length - column);
  const int64_t first = int64_t{row} * plan.length + column;
  const size_t features = kFeatures ? kFeatures : plan.features;
  const T* const data = reinterpret_cast<const T*>(plan.data) + first * features;
  const int32_t* const ids = plan.ids + (plan.shared_ids ? column : first);
  Bin<T>* const table = plan.table_of<Bin<T>>(number);
  const uint32_t num_segments = plan.num_segments;
  const bool is_uncached = plan.bins() * sizeof(Bin<T>) > kCachedTableBytes;
  std::fill_n(table, plan.bins(), Bin<T>{});
  for (int i = 0; i < length; ++i) {
    if (is_uncached && i < length - kSlicesAhead) {
      const uint32_t later = least<uint32_t>(ids[i + kSlicesAhead], num_segments - 1);
      prefetch_bytes(table + later * features, features * sizeof(Bin<T>));
    }
    const uint32_t id = ids[i];
    if (id >= num_segments) continue;
    Bin<T>* __restrict bins = table + id * features;
    const T* __restrict terms = data + i * features;
    for (size_t k = 0; k < features; ++k) bins[k] += terms[k];
  }
}

template <class T>
void sum_into_bins(const BinsPlan& plan, const Threads& threads) {
  constexpr std::array kAdders = {add_chunk<T, 0>, add_chunk<T, 1>, add_chunk<T, 2>,
                                  add_chunk<T, 3>, add_chunk<T, 4>};
  const auto add = kAdders[size_t(plan.features) < kAdders.size() ? plan.features : 0];
  const int64_t chunk_bytes = plan.chunk_length * (plan.features * sizeof(T) + sizeof(int32_t));
  threads.for_each(plan.num_chunks(), chunk_bytes + plan.bins() * sizeof(Bin<T>),
                   [&](int64_t number) { add(plan, static_cast<uint32_t>(number)); });
}

// Adds a row's other tables to its first, a block of bins at a time.
template <class T>
void sum_tables(const BinsPlan& plan, const Threads& threads) {
  constexpr int64_t kBlockBins = 1024;
  const int64_t chunks = plan.chunks_per_row.divisor, bins = plan.bins();
  const int64_t blocks = ceil_div(bins, kBlockBins);
  const int64_t block_bytes = least(bins, kBlockBins) * (chunks * sizeof(Bin<T>) + sizeof(T));
  threads.for_each(plan.rows * blocks, block_bytes, [&](int64_t block) {
    const int64_t row = block / blocks, first = block % blocks * kBlockBins;
    const int64_t count = least(bins - first, kBlockBins);
    Bin<T>* sums = plan.table_of<Bin<T>>(row * chunks) + first;
    for (int64_t chunk = 1; chunk < chunks; ++chunk) {
      for (int64_t i = 0; i < count; ++i) sums[i] += sums[chunk * bins + i];
    }
    T* result = plan.sums_of<T>(row) + first;
    for (int64_t i = 0; i < count; ++i) result[i] = static_cast<T>(sums[i]);
  });
}

}  // namespace

void run(const BinsPlan& plan, const Threads& threads) {
  plan.visit_term([&]<class T>(T) {
    sum_into_bins<T>(plan, threads);
    sum_tables<T>(plan, threads);
  });
}

}  // namespace baracuda::cpu
