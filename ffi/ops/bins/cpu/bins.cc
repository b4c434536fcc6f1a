// Sums into few segments on the CPU. A thread takes whole chunks, and adds floats as doubles.

#include "ops/bins/bins.h"

#include "cpu/threads.h"

namespace baracuda::cpu {
namespace {

template <class T>
using Sum = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <class T>
void sum_into_bins(const BinsPlan& plan, const Threads& threads) {
  const int64_t chunk_bytes =
      int64_t{plan.chunk_length} * (plan.features * sizeof(T) + sizeof(int32_t));
  threads.for_each(plan.num_chunks(), chunk_bytes, [&](int64_t number) {
    const auto [data, ids, length, table] = plan.chunk<T>(static_cast<uint32_t>(number));
    const size_t features = plan.features;
    const uint32_t num_segments = plan.num_segments;
    Sum<T> sums[kMaxTableBytes / sizeof(T)];
    std::fill_n(sums, plan.bins(), 0);
    for (int i = 0; i < length; ++i) {
      const uint32_t id = ids[i];
      if (id >= num_segments) continue;
      sums[id * features] += data[i * features];
      for (size_t k = 1; k < features; ++k) sums[id * features + k] += data[i * features + k];
    }
    std::copy_n(sums, plan.bins(), table);
  });
}

// Adds the tables in pairs, then the pairs and so on, each time into the first.
template <class T>
void sum_tables(const BinsPlan& plan, const Threads& threads) {
  const int64_t chunks = plan.chunks_per_row.divisor, bins = plan.bins();
  threads.for_each(plan.rows, chunks * bins * sizeof(T), [&](int64_t row) {
    T* tables = reinterpret_cast<T*>(plan.tables) + row * chunks * bins;
    for (int64_t apart = 1; apart < chunks; apart *= 2) {
      for (int64_t first = 0; first + apart < chunks; first += 2 * apart) {
        for (int64_t i = first * bins; i < (first + 1) * bins; ++i)
          tables[i] += tables[i + apart * bins];
      }
    }
    std::copy_n(tables, bins, reinterpret_cast<T*>(plan.result) + row * bins);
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
