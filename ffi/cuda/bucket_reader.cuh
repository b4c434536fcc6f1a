// Finds where the consecutive keys of a bucket lie among the sorted tiles.
//
// A warp maps some *steps* of 32 keys at a time. It lists each stretch that has any of them, and
// sets a bit where the stretch starts. The bits up to a key then count to its stretch in the list.

#pragma once

#include "cuda/buckets.cuh"

namespace baracuda::cuda {

// The whole warp has to call each function.
template <int kSteps>
class BucketReader {
 public:
  // It starts at the chunk's key number `first`. In shared memory it needs a word of `heads` for
  // each step, and one of `list` for each key that is mapped at once.
  JB_DEVICE BucketReader(const Buckets& buckets, const BucketChunk& chunk, int first,
                         uint32_t* heads, uint32_t* list)
      : tiles_(buckets.tiles_per_row.divisor),
        tile_bits_(buckets.tile_bits),
        starts_(&buckets.starts.before(chunk.bucket, chunk.row * tiles_)),
        ends_(&buckets.starts.before(chunk.bucket + 1, chunk.row * tiles_)),
        heads_(static_cast<uint32_t*>(__builtin_assume_aligned(heads, kVectorBytes))),
        list_(list),
        first_(before(0) + chunk.begin + first) {
    // A bucket that is spread evenly needs no search.
    const uint32_t guess = __fdividef(chunk.begin + first, chunk.bucket_size + 1) * tiles_;
    tile_ = most<int>(guess - kWarpSize / 4, 0);
    if (const int passed = count_passed(0, 1); 0 < passed && passed < kWarpSize) return;
    tile_ = 0;
    JB_NO_UNROLL
    for (uint32_t span = tiles_; span > kWarpSize;) {
      span = ceil_div(span, kWarpSize);
      tile_ += count_passed(span, span) * span;
    }
  }

  // Maps the next `count` keys, which the bucket has to have, and at least one.
  JB_DEVICE void map(int count) {
    begin_map();
    uint32_t* next = list_;
    while (list_stretches(count, next) < count) continue;
    end_map(count);
  }

  // Maps as many of them as lie in the next 32 tiles, and returns their number.
  JB_DEVICE int map_some(int count) {
    begin_map();
    uint32_t* next = list_;
    count = std::clamp(list_stretches(count, next), 0, +count);
    end_map(count);
    return count;
  }

  // Points to what takes the lane's key of a step, if it has one, from its number among the mapped
  // keys to its column. The steps have to come in order.
  JB_DEVICE const int* shift(int step) {
    const uint32_t heads = heads_[step];
    const uint32_t* const shift = last_ + __popc(heads & (2 * lanes_below() + 1));
    last_ += __popc(heads);
    return reinterpret_cast<const int*>(shift);
  }

 private:
  // Of 32 tiles, `step` apart, those that do not start past the next key.
  JB_DEVICE int count_passed(uint32_t offset, uint32_t step) const {
    const uint32_t tile = least(tile_ + offset + lane() * step, tiles_);
    return __popc(__ballot_sync(kAllLanes, int(before(tile) - first_) <= 0));
  }

  JB_DEVICE void begin_map() const {
    __syncwarp();
    JB_UNROLL
    for (int step = 0; step < kSteps; step += kWarpSize) {
      if (step + lane() < kSteps) heads_[step + lane()] = 0;
    }
    __syncwarp();
  }

  // Takes a tile for each lane, and returns where the last one's stretch ends among the keys.
  JB_DEVICE int list_stretches(int count, uint32_t*& next) {
    const uint32_t tile = least(tile_ + lane(), tiles_), after = least(tile + 1, tiles_);
    const int begin = before(tile) - first_, end = before(after) - first_, head = most(begin, 0);
    const uint32_t column = (tile << tile_bits_) + (at(starts_, after) - at(starts_, tile));
    const bool has_keys = head < least(end, count);
    const uint32_t listed = __ballot_sync(kAllLanes, has_keys);
    if (has_keys) {
      next[__popc(listed & lanes_below())] = column - begin;
      atomicOr(heads_ + uint32_t(head) / kWarpSize, 1u << uint32_t(head) % kWarpSize);
    }
    next += __popc(listed);
    tile_ += __popc(__ballot_sync(kAllLanes, end <= count));
    return __shfl_sync(kAllLanes, end, kWarpSize - 1);
  }

  JB_DEVICE void end_map(int count) {
    first_ += count;
    last_ = list_ - 1;
    __syncwarp();
  }

  JB_DEVICE static uint32_t at(const uint32_t* sums, uint32_t tile) {
    return __ldg(sums + tile * Tallies::kTogether);
  }

  // The bucket's keys in the tiles before one, and any in earlier rows.
  JB_DEVICE uint32_t before(uint32_t tile) const { return at(ends_, tile) - at(starts_, tile); }

  const uint32_t tiles_;
  const int tile_bits_;
  const uint32_t *const starts_, *const ends_;
  uint32_t *const heads_, *const list_;
  // The next key to map, as `before` counts, and a tile that is not past its own.
  uint32_t first_, tile_ = 0;
  // The stretch of the last key of the steps so far.
  const uint32_t* last_;
};

}  // namespace baracuda::cuda
