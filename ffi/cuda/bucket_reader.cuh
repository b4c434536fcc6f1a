// Finds where the consecutive keys of a bucket lie among the sorted tiles.
//
// A warp maps some *steps* of 32 keys at a time. It lists each stretch that has any of them, and
// sets a bit where the stretch starts. The bits up to a key then count to its stretch in the list.
// That gives its *shift*, which takes a key from its number among the mapped ones to its column.

#pragma once

#include "cuda/buckets.cuh"

namespace baracuda::cuda {

// What both readers do but for the list. The whole warp has to call each function.
template <int kSteps>
class BucketCursor {
 public:
  // It starts at the chunk's key number `first`, and needs a word of `heads` in shared memory for
  // each step.
  JB_DEVICE BucketCursor(const Buckets& buckets, const BucketChunk& chunk, int first,
                         uint32_t* heads)
      : tiles_(buckets.tiles_per_row.divisor),
        tile_bits_(buckets.tile_bits),
        starts_(&buckets.starts.before(chunk.bucket, chunk.row * tiles_)),
        ends_(&buckets.starts.before(chunk.bucket + 1, chunk.row * tiles_)),
        heads_(static_cast<uint32_t*>(__builtin_assume_aligned(heads, kVectorBytes))),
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

  JB_DEVICE void begin_map() const {
    __syncwarp();
    JB_UNROLL
    for (int step = 0; step < kSteps; step += kWarpSize) {
      if (step + lane() < kSteps) heads_[step + lane()] = 0;
    }
    __syncwarp();
  }

  // For a tile and the one after it: the earlier tiles' keys up to the bucket's start and its end.
  struct Bounds {
    uint32_t start, end, next_start, next_end;
  };

  // Of the next tiles, one for each lane.
  JB_DEVICE Bounds load_bounds() const {
    const uint32_t tile = own_tile(), after = least(tile + 1, tiles_);
    return {at(starts_, tile), at(ends_, tile), at(starts_, after), at(ends_, after)};
  }

  // Takes those tiles, and returns where the last one's stretch ends among the keys. It
  // calls `list(lanes whose stretches have any of the keys, whether this one's has, its shift)`.
  template <class List>
  JB_DEVICE int take_stretches(const Bounds& bounds, int count, List list) {
    const int begin = bounds.end - bounds.start - first_, head = most(begin, 0);
    const int end = bounds.next_end - bounds.next_start - first_;
    const uint32_t column = (own_tile() << tile_bits_) + (bounds.next_start - bounds.start);
    const bool has_keys = head < least(end, count);
    if (has_keys) atomicOr(heads_ + uint32_t(head) / kWarpSize, 1u << uint32_t(head) % kWarpSize);
    list(__ballot_sync(kAllLanes, has_keys), has_keys, column - begin);
    tile_ += __popc(__ballot_sync(kAllLanes, end <= count));
    return __shfl_sync(kAllLanes, end, kWarpSize - 1);
  }

  JB_DEVICE void end_map(int count) {
    first_ += count;
    __syncwarp();
  }

  // The place in the list for the lane's key of a step. It moves `last` on from the last key of the
  // step before, to that of this one.
  template <class Place>
  JB_DEVICE Place find_in_list(int step, Place& last) const {
    const uint32_t heads = heads_[step];
    const Place own = last + __popc(heads & (2 * lanes_below() + 1));
    last += __popc(heads);
    return own;
  }

 private:
  JB_DEVICE uint32_t own_tile() const { return least(tile_ + lane(), tiles_); }

  // Of 32 tiles, `step` apart, those that do not start past the next key.
  JB_DEVICE int count_passed(uint32_t offset, uint32_t step) const {
    const uint32_t tile = least(tile_ + offset + lane() * step, tiles_);
    return __popc(__ballot_sync(kAllLanes, int(before(tile) - first_) <= 0));
  }

  JB_DEVICE static uint32_t at(const uint32_t* sums, uint32_t tile) {
    return __ldg(sums + tile * Tallies::kTogether);
  }

  // The bucket's keys in the tiles before one, and any in earlier rows.
  JB_DEVICE uint32_t before(uint32_t tile) const { return at(ends_, tile) - at(starts_, tile); }

  const uint32_t tiles_;
  const int tile_bits_;
  const uint32_t *const starts_, *const ends_;
  uint32_t* const heads_;
  // The next key to map, as `before` counts, and a tile that is not past its own.
  uint32_t first_, tile_ = 0;
};

// Its `list` is in shared memory, and has a word for each key that is mapped at once.
template <int kSteps>
class BucketReader {
 public:
  JB_DEVICE BucketReader(const Buckets& buckets, const BucketChunk& chunk, int first,
                         uint32_t* heads, uint32_t* list)
      : cursor_(buckets, chunk, first, heads), list_(list) {}

  // Maps the next `count` keys, which the bucket has to have, and at least one.
  JB_DEVICE void map(int count) {
    cursor_.begin_map();
    uint32_t* next = list_;
    const auto list = [&](uint32_t listed, bool is_listed, uint32_t shift) {
      if (is_listed) next[__popc(listed & lanes_below())] = shift;
      next += __popc(listed);
    };
    while (cursor_.take_stretches(cursor_.load_bounds(), count, list) < count) continue;
    cursor_.end_map(count);
    last_ = list_ - 1;
  }

  // Points to the shift of the lane's key of a step, if it has one. The steps have to come in
  // order.
  JB_DEVICE const int* shift(int step) {
    return reinterpret_cast<const int*>(cursor_.find_in_list(step, last_));
  }

 private:
  BucketCursor<kSteps> cursor_;
  uint32_t *const list_, *last_;
};

// It maps only 32 tiles at a time, so its lanes can hold the list.
template <int kSteps>
class ShortBucketReader {
 public:
  JB_DEVICE ShortBucketReader(const Buckets& buckets, const BucketChunk& chunk, int first,
                              uint32_t* heads)
      : cursor_(buckets, chunk, first, heads), bounds_(cursor_.load_bounds()) {}

  // Maps as many of the next `count` keys as those tiles have, and returns their number.
  JB_DEVICE int map_some(int count) {
    cursor_.begin_map();
    const int end =
        cursor_.take_stretches(bounds_, count, [&](uint32_t listed, bool, uint32_t shift) {
          // The highest lane that has no more listed ones below it than this one has lanes.
          int from = 0;
          JB_UNROLL
          for (int half = kWarpSize / 2; half > 0; half /= 2)
            from += __popc(listed << (kWarpSize - from - half)) <= lane() ? half : 0;
          listed_ = __shfl_sync(kAllLanes, shift, from);
        });
    bounds_ = cursor_.load_bounds();
    count = std::clamp(end, 0, +count);
    cursor_.end_map(count);
    last_ = -1;
    return count;
  }

  // As in `BucketReader`, but the shift itself.
  JB_DEVICE int shift(int step) {
    return __shfl_sync(kAllLanes, listed_, cursor_.find_in_list(step, last_));
  }

 private:
  BucketCursor<kSteps> cursor_;
  // They are in flight between the maps.
  typename BucketCursor<kSteps>::Bounds bounds_;
  int listed_, last_;
};

}  // namespace baracuda::cuda
