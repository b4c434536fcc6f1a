// Sums into tables on CUDA, in a fixed order.
//
// A block takes a chunk, and each of its warps has a table in shared memory. A warp takes 32 slices
// at a time. The lanes that have the same id first add their terms in a tree, and the lowest of
// them then adds that to the bin. The slices of a bucket are gathered through their places, which
// costs less than sorting the slices themselves.

#include "cuda/bucket_chunks.cuh"
#include "cuda/reduce.cuh"
#include "cuda/split.h"
#include "cuda/staging.cuh"
#include "ops/bins/bins.h"
#include "ops/bins/cuda/id_peers.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarpSize;

// The first of the split's slabs that has a row's ids.
JB_DEVICE uint32_t first_slab(const BinsPlan& plan, uint32_t row) {
  return plan.shared_ids ? 0 : row * plan.split.slabs_per_row.divisor;
}

JB_DEVICE int chunks_per_slab(const BinsPlan& plan) {
  return plan.split.slabs_per_row.divide(plan.chunks_per_row.divisor);
}

// A block's chunk. If it `kIsGathered`, its ids are the split's words, whose places are those of
// its slices.
template <class T, bool kIsGathered>
struct OwnChunk : BinsPlan::Chunk<T, T> {
  // It is false if the chunk has the ids that are out of range.
  JB_DEVICE bool find(const BinsPlan& plan) {
    if constexpr (!kIsGathered) {
      *this = {plan.chunk<T>(blockIdx.x)};
      return true;
    }
    const Split& split = plan.split;
    uint32_t row = blockIdx.x;
    const int number = plan.chunks_per_row.take_digit(row), in_row = number / chunks_per_slab(plan);
    const uint32_t slab = first_slab(plan, row) + in_row;
    BucketChunk chunk;
    chunk.find<kThreads, Split::kMaxBins>(split.buckets, slab,
                                          number - in_row * chunks_per_slab(plan));
    const int64_t first = int64_t{row} * plan.length + in_row * split.slab_length;
    *this = {{reinterpret_cast<const T*>(plan.data) + first * plan.features,
              reinterpret_cast<const int32_t*>(split.sorted + split.start_of(slab) + chunk.begin),
              chunk.count, reinterpret_cast<T*>(plan.tables) + int64_t{blockIdx.x} * plan.bins()}};
    return chunk.bucket + 1 < split.buckets.count;
  }

  JB_DEVICE void prefetch(int first, int count, int features) const {
    count = least(count, this->length - first);
    if (count <= 0) return;
    prefetch_span(this->ids + first, count * sizeof(int32_t));
    if (!kIsGathered) prefetch_span(this->data + first * features, count * features * sizeof(T));
  }
};

// Leaves the sums of the `peers`' first `count` terms with the lowest. In each round, every other
// one of those that are left takes the next one's.
template <class T, int kSize>
JB_DEVICE void add_peers(T (&terms)[kSize], int count, uint32_t peers, uint32_t lower_lanes) {
  uint32_t higher = peers & ~(2 * lower_lanes + 1);
  for (int rank = __popc(peers & lower_lanes); __any_sync(kAllLanes, higher); rank /= 2) {
    JB_UNROLL
    for (int i = 0; i < kSize; ++i) {
      if (i > 0 && i >= count) break;
      const T next = __shfl_sync(kAllLanes, terms[i], __ffs(higher) - 1);
      if (higher) terms[i] += next;
    }
    higher &= __ballot_sync(kAllLanes, rank % 2 == 0);
  }
}

// A warp's table has a plane for each feature, which spreads its lanes over all the banks.
JB_INLINE int table_bytes(const BinsPlan& plan, int element_bytes) {
  return whole_vectors(plan.bins() * element_bytes);
}

// A thread loads `kFeatures` of a slice together, while the L1 cache has their sector.
template <class T, int kFeatures, bool kIsGathered>
__global__ void __launch_bounds__(kThreads, 4)
    sum_into_bins(const __grid_constant__ BinsPlan plan) {
  constexpr int kBatch = kFeatures == 1 ? 8 : 16 / sizeof(T);
  OwnChunk<T, kIsGathered> chunk;
  if (!chunk.find(plan)) return;
  const int lane = thread_index() % kWarpSize, length = chunk.length;
  const int features = kFeatures == 1 ? 1 : plan.features,
            pitch = table_bytes(plan, sizeof(T)) / sizeof(T);
  if (thread_index() == 0) chunk.prefetch(0, kBatch * kThreads, features);
  T* const tables = reinterpret_cast<T*>(dynamic_shared());
  T* const own = uniform(tables + thread_index() / kWarpSize * pitch);
  const T* const data = pinned(chunk.data);
  const int32_t* const chunk_ids = pinned(chunk.ids);
  for (int i = lane; i < pitch * sizeof(T) / kVectorBytes; i += kWarpSize)
    reinterpret_cast<Vector*>(own)[i] = {};
  __syncwarp();

  const uint32_t lower_lanes = (1u << lane) - 1, segments = plan.table_segments;
  // Gathering needs the cache that more shared memory would take.
  IdPeers<kWarps, /*kHasMarks=*/!kIsGathered> finder(segments);
  JB_NO_UNROLL
  for (int first = thread_index(); first - lane < length; first += kBatch * kThreads) {
    if (thread_index() == 0) chunk.prefetch(first + kBatch * kThreads, kBatch * kThreads, features);
    uint32_t ids[kBatch], places[kBatch], peers[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      places[k] = least(first + k * kThreads, length - 1);
      ids[k] = chunk_ids[places[k]];
    }
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if constexpr (kIsGathered) {
        places[k] = ids[k] & ((1u << plan.split.place_bits) - 1);
        ids[k] >>= plan.split.place_bits;
      }
      if (first + k * kThreads >= length) ids[k] = ~0u;
    }
    T terms[kBatch][kFeatures];
    const auto load_terms = [&](int feature) {
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        const T* slice = data + (places[k] * features + feature);
        JB_UNROLL
        for (int i = 0; i < kFeatures; ++i) terms[k][i] = feature + i < features ? slice[i] : 0;
      }
    };
    load_terms(0);
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) peers[k] = finder.peers_of(ids[k]);
    JB_NO_UNROLL
    for (int feature = 0; feature < (kIsGathered ? 1 : features); feature += kFeatures) {
      if (feature > 0) load_terms(feature);
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        add_peers(terms[k], features - feature, peers[k], lower_lanes);
        if (peers[k] && !(peers[k] & lower_lanes)) {
          T* const sums = own + feature * segments + ids[k];
          JB_UNROLL
          for (int i = 0; i < kFeatures; ++i) {
            if (feature + i < features) terms[k][i] += sums[i * segments];
          }
          JB_UNROLL
          for (int i = 0; i < kFeatures; ++i) {
            if (feature + i < features) sums[i * segments] = terms[k][i];
          }
        }
        __syncwarp();
      }
    }
  }
  __syncthreads();
  JB_NO_UNROLL
  for (int feature = 0; feature < features; ++feature) {
    for (int i = thread_index(); i < segments; i += kThreads) {
      chunk.table[i * features + feature] =
          reduce_column<SumOf<T>, kWarps>(tables + feature * segments + i, pitch, kWarps);
    }
  }
}

// Adds some neighbouring bins at once.
template <class T, int kBins>
struct SumOfBins {
  struct alignas(kBins * sizeof(T)) State : Pack<T, kBins> {};

  JB_DEVICE static State identity() { return {}; }
  JB_DEVICE static State combine(State a, const State& b) {
    JB_UNROLL
    for (int i = 0; i < kBins; ++i) a[i] += b[i];
    return a;
  }
};

// Each lane takes `kBins` bins, and each level a part of the tables that have them.
template <class T, int kBins>
__global__ void __launch_bounds__(kThreads)
    sum_tables(const __grid_constant__ BinsPlan plan, Lanes<kThreads> lanes,
               Divider blocks_per_row) {
  using Sum = SumOfBins<T, kBins>;
  uint32_t row = blockIdx.x;
  const int bins = plan.bins(), row_bins = plan.num_segments * plan.features, pitch = bins / kBins;
  const int bin = ((blocks_per_row.take_digit(row) << lanes.shift) + lanes.lane()) * kBins;
  States<Sum, 1> sum = {};
  if (bin < row_bins) {
    const auto* tables = reinterpret_cast<const typename Sum::State*>(plan.tables) +
                         int64_t{row} * plan.chunks_per_row.divisor * pitch + bin % bins / kBins;
    if constexpr (kBins == 1) {
      sum[0] = lanes.reduce_level<Sum>(tables, pitch, plan.chunks_per_row.divisor);
    } else {
      const int bucket = bin / bins, each = chunks_per_slab(plan);
      JB_NO_UNROLL
      for (int slab = 0; slab < plan.split.slabs_per_row.divisor; ++slab) {
        const int first = plan.split.buckets.first_chunk(first_slab(plan, row) + slab, bucket);
        const int end = plan.split.buckets.first_chunk(first_slab(plan, row) + slab, bucket + 1);
        sum[0] = Sum::combine(
            sum[0], lanes.reduce_level<Sum, 4>(tables + int64_t{slab * each + first} * pitch, pitch,
                                               end - first));
      }
    }
  }
  lanes.combine_levels<Sum>(sum);
  JB_UNROLL
  for (int i = 0; i < kBins; ++i) {
    if (bin + i < row_bins && lanes.level() == 0)
      reinterpret_cast<T*>(plan.result)[int64_t{row} * row_bins + bin + i] = sum[0][i];
  }
}

template <class T, bool kHasBuckets>
void launch(const BinsPlan& plan, const Stream& stream) {
  visit_flag(plan.features == 1, [&]<bool kOneFeature>(std::bool_constant<kOneFeature>) {
    stream.launch<sum_into_bins<T, kOneFeature ? 1 : 4, kHasBuckets>, kThreads>(
        plan.num_chunks(), kWarps * table_bytes(plan, sizeof(T)), plan);
  });
  // Eight lanes read whole sectors.
  constexpr int kBins = kHasBuckets ? kVectorBytes / sizeof(T) : 1;
  const int64_t columns = ceil_div<int64_t>(int64_t{plan.num_segments} * plan.features, kBins);
  const int64_t tables = plan.chunks_per_row.divisor /
                         (kHasBuckets ? plan.split.slabs_per_row.divisor * plan.split.bins : 1);
  const auto lanes = Lanes<kThreads>::at_least(
      least(columns, std::clamp<int64_t>((kHasBuckets ? 2 : 8) * kThreads / tables, 8, kThreads)));
  const int64_t blocks_per_row = ceil_div<int64_t>(columns, lanes.count());
  stream.launch<sum_tables<T, kBins>, kThreads>(plan.rows * blocks_per_row, 0, plan, lanes,
                                                Divider(blocks_per_row));
}

}  // namespace

void run(const BinsPlan& plan, const Stream& stream) {
  if (plan.has_buckets) launch_split(plan.split, nullptr, stream);
  plan.visit_term([&]<class T>(T) {
    if constexpr (sizeof(T) == 4) {
      if (plan.has_buckets) return launch<T, true>(plan, stream);
    }
    launch<T, false>(plan, stream);
  });
}

}  // namespace baracuda::cuda
