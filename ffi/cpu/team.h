// The threads that sort one row, which is cut into a tile for each. A team of one needs no pool, so
// the same code serves the threads that take whole rows.
//
// No result depends on the number of tiles.

#pragma once

#include "base/portable.h"
#include "cpu/threads.h"

namespace baracuda::cpu {

// What all passes of a sort move for each key, roughly.
inline constexpr int64_t kSortedKeyBytes = 32;

class Team {
 public:
  static constexpr int kMaxTiles = 64;

  static int most_tiles(int64_t keys) {
    return static_cast<int>(std::clamp<int64_t>(keys / kMinTileKeys, 1, kMaxTiles));
  }

  Team() = default;
  Team(const Threads& threads, int64_t keys)
      : threads_(&threads),
        tiles_(int(std::clamp<int64_t>(threads.count(), 1, most_tiles(keys)))) {}

  int tiles() const { return tiles_; }

  Team at_most(int64_t tiles) const {
    Team team = *this;
    team.tiles_ = static_cast<int>(std::clamp<int64_t>(tiles, 1, tiles_));
    return team;
  }

  // Where `tile` begins, of `count` things.
  int begin_of(int tile, int64_t count) const { return static_cast<int>(count * tile / tiles_); }

  // Calls `each(i)` for each `i` below `count`, on whichever thread is free.
  template <class Each>
  void for_each(int count, const Each& each) const {
    const auto range = [&](int64_t begin, int64_t end) __attribute__((noinline)) {
      for (int64_t i = begin; i < end; ++i) each(static_cast<int>(i));
    };
    if (tiles_ == 1) return range(0, count);
    threads_->for_ranges(count, tiles_ * kMinTileKeys * kSortedKeyBytes / count, range);
  }

  // Calls `each(tile, begin, end)` for the tiles of `count` things.
  template <class Each>
  void split(int count, const Each& each) const {
    for_each(tiles_, [&](int tile) {
      const bool is_alone = tiles_ == 1;
      each(tile, is_alone ? 0 : begin_of(tile, count),
           is_alone ? count : begin_of(tile + 1, count));
    });
  }

 private:
  // A pass over fewer keys is done before another thread has woken.
  static constexpr int64_t kMinTileKeys = 32 * 1024;

  const Threads* threads_ = nullptr;
  int tiles_ = 1;
};

}  // namespace baracuda::cpu
