// Splits each bucket by the low bits of its keys.
//
// A chunk needs to know where the bins start in the others of its bucket, its *peers*. Those run at
// about the same time, so it *posts* its own starts and waits for theirs, which saves a pass over
// the words. It gives up if they are many or do not come. Then the posts are scanned, and it tries
// again.

#include "cuda/bucket_reader.cuh"
#include "cuda/counting_sort.cuh"
#include "cuda/relaxed.cuh"
#include "cuda/tallies.h"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/write_order.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 512, kEach = BucketSplit::kMaxChunkLength / kThreads;
using Sort = CountingSort<kThreads, kEach>;
static_assert(1 << kMaxSplitBits <= kThreads, "each bin has a thread");

// It tells a post from the zero that was there before. No offset reaches it.
constexpr uint32_t kMark = 1u << 31;

// Adds the peers' posts to a bin's offset in its bucket, with their marks. The last bin's ends are
// not posted, and so are left out.
struct BinOfChunk {
  const Tallies& posts;
  const BucketChunk& chunk;
  // In the batch.
  uint32_t first_peer;
  int bin;
  bool is_last;

  // It is false if some do not come.
  JB_DEVICE bool wait_for_posts(uint32_t& offset) const {
    // A poll takes about a microsecond.
    constexpr int kBatch = 6, kMaxPolls = 64;
    const uint32_t* const ends = &posts.own(bin + !is_last, first_peer);
    const uint32_t* const starts = &posts.own(bin, first_peer + 1);
    for (int first = is_last ? chunk.earlier : 0, polls = 0; first < chunk.peers - 1;) {
      uint32_t seen[kBatch], in_all = kMark;
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        const int other = first + k;
        const uint32_t* const post =
            (other < chunk.earlier ? ends : starts) + other * Tallies::kTogether;
        seen[k] = other < chunk.peers - 1 ? load_relaxed(post) : kMark;
      }
      JB_UNROLL
      for (const uint32_t post : seen) in_all &= post;
      if (!in_all && ++polls == kMaxPolls) return false;
      if (!in_all) continue;
      JB_UNROLL
      for (const uint32_t post : seen) offset += post;
      first += kBatch;
    }
    return true;
  }

  JB_DEVICE void add_scanned_posts(uint32_t& offset) const {
    const uint32_t own = first_peer + chunk.earlier;
    if (!is_last) offset += posts.between(bin + 1, first_peer, own);
    offset += posts.between(bin, own + 1, first_peer + chunk.peers);
  }
};

JB_DEVICE void load_words(const BucketSplit& split, const BucketChunk& chunk, const Sort& sort,
                          uint32_t (&words)[kEach]) {
  alignas(kVectorBytes) __shared__ uint32_t heads[kThreads / kWarpSize][kEach];
  const int first = sort.position(0) - lane(), count = sort.end_of_warp() - first;
  if (count <= 0) return;
  BucketReader<kEach> reader(split.buckets, chunk, first, uniform(heads[threadIdx.x / kWarpSize]),
                             sort.unused() + first);
  reader.map(count);
  const uint32_t* const row =
      pinned(split.words + int64_t{chunk.row} * split.buckets.length + lane());
  const int left = count - lane();
  sort.for_each_step([&](int i) {
    const int* const shift = reader.shift(i);
    words[i] = i * kWarpSize < left ? (row + *shift)[i * kWarpSize] : 0;
  });
}

// The chunk's `number` counts through the batch.
template <bool kIsFirstTry>
JB_DEVICE void split_chunk(const BucketSplit& split, const Groups& groups, uint32_t number) {
  // A wait for more would keep too many blocks idle.
  constexpr int kMaxPeers = 16;
  uint32_t& is_pending = split.pending[1 + number];
  if (!kIsFirstTry && !is_pending) return;
  if (kIsFirstTry && thread_index() == 0) is_pending = false;
  const Buckets& buckets = split.buckets;
  const auto chunk = BucketChunk::find<kThreads>(buckets, number);
  if (chunk.bucket == buckets.count) return;
  const int bins = 1 << buckets.low_bits;
  const Sort sort(chunk.count, bins, split.place_bits);
  uint32_t words[kEach];
  load_words(split, chunk, sort, words);
  // They hold the tallies at first.
  uint32_t* const offsets = sort.spare();
  sort.count(words, [&](int bin, uint32_t slot, uint32_t tally) {
    if (kIsFirstTry) store_relaxed(&split.tallies.own(bin, number), slot | kMark);
    offsets[bin] = tally;
  });
  bool gives_up = kIsFirstTry && chunk.peers > kMaxPeers;
  if (!gives_up) sort.place(words);

  const BinOfChunk own = {split.tallies, chunk, number - chunk.earlier, thread_index(),
                          thread_index() == bins - 1};
  uint32_t tally = 0;
  if (own.bin < bins && !gives_up) {
    uint32_t offset = own.is_last ? chunk.begin : 0;
    if (kIsFirstTry)
      gives_up = !own.wait_for_posts(offset);
    else
      own.add_scanned_posts(offset);
    tally = replace(offsets[own.bin], chunk.bucket_start + (offset & ~kMark));
  }
  if (__syncthreads_or(gives_up)) {
    if (thread_index() == 0) split.pending[0] = is_pending = true;
    return;
  }
  const uint32_t group = chunk.bucket * bins + own.bin;
  if (chunk.earlier == 0 && own.bin < bins && group < buckets.limit) {
    const uint32_t next =
        own.is_last ? chunk.bucket_start + chunk.bucket_size - chunk.count : offsets[own.bin + 1];
    groups.counts[int64_t{chunk.row} * groups.num_groups + group] = tally + next - offsets[own.bin];
  }

  const uint32_t place_mask = (1u << split.place_bits) - 1;
  write_order(sort, offsets, groups, int64_t{chunk.row} * buckets.length,
              [&](uint32_t word) { return word & place_mask; });
}

__global__ void __launch_bounds__(kThreads, 2)
    split_buckets(const __grid_constant__ BucketSplit split,
                  const __grid_constant__ Groups groups) {
  split_chunk</*kIsFirstTry=*/true>(split, groups, blockIdx.x);
}

__global__ void __launch_bounds__(kThreads, 2)
    split_pending_chunks(const __grid_constant__ BucketSplit split,
                         const __grid_constant__ Groups groups) {
  if (!split.pending[0]) return;
  JB_NO_UNROLL
  for (uint32_t number = blockIdx.x; number < split.tallies.tiles; number += gridDim.x) {
    split_chunk</*kIsFirstTry=*/false>(split, groups, number);
    __syncthreads();
  }
}

}  // namespace

void launch_bucket_split(const BucketSplit& split, const Groups& groups, const Stream& stream) {
  constexpr int kLimit = 96 * 1024;
  const Buckets& buckets = split.buckets;
  const int shared_bytes = Sort::shared_bytes(buckets.chunk_length.divisor, 1 << buckets.low_bits);
  stream.launch<split_buckets, kThreads, kLimit>(buckets.chunks(), shared_bytes, split, groups);
  launch_scan(split.tallies, stream, split.pending);
  stream.launch<split_pending_chunks, kThreads, kLimit>(split.second_try_blocks, shared_bytes,
                                                        split, groups);
}

}  // namespace baracuda::cuda
