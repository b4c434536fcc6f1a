#include "ops/sort/tuning/cuda_passes.h"

namespace baracuda {
namespace {

// A block that counts digits adds its tallies to the row's, so there are no more than fill a
// device: so many for each multiprocessor.
constexpr int64_t kTallyBlocks = 3;
// Large tiles need so many keys for each multiprocessor to keep it busy.
constexpr int64_t kKeysForLargeTiles = 7900;

}  // namespace

bool fills_device(const SortKeys& keys, const Device& device) {
  return keys.rows * keys.length >= kKeysForLargeTiles * device.multiprocessors;
}

void cut_digits(Passes& passes, int parts, int bits, int max_bits) {
  const int count = most(ceil_div(bits, max_bits), 1), each = ceil_div(bits, count);
  for (int part = parts - 1; part >= 0; --part) {
    for (int i = 0; i < count; ++i) {
      passes.digits[passes.count++] = {uint8_t(part), uint8_t(i * each),
                                       uint8_t(least(each, bits - i * each))};
    }
  }
  passes.bin_pairs = (1 << each) / 2 + 1;
}

Windows cut_windows(const SortKeys& keys, const Device& device) {
  // Few windows would make their atomics collide. Each pane of a window that is sorted once reads
  // all of it.
  constexpr uint32_t kFewWindows = 64;
  constexpr int kMaxRereadBits = 2;
  Windows windows = {};
  // The further launches pay only for many keys.
  if (!fills_device(keys, device)) return windows;
  const uint32_t last = keys.length - 1;
  windows.bits = most<int>(std::bit_width(last / Windows::kMaxCount),
                           least<int>(std::bit_width(last / kFewWindows), Windows::kPaneBits));
  windows.is_sorted_twice = windows.bits > Windows::kPaneBits + kMaxRereadBits;
  // The cache holds the panes of small windows until they are written. But the first of the two
  // sorts writes to more pages, so in a longer row it takes the fewer bits.
  constexpr uint32_t kCachedBits = 20, kManyWindows = 192;
  if (windows.is_sorted_twice) {
    const bool are_small = last >> kCachedBits < kManyWindows;
    windows.bits = are_small ? kCachedBits : (std::bit_width(last) + Windows::kPaneBits) / 2;
  }
  windows.count = (last >> windows.bits) + 1;
  windows.panes = (last >> Windows::kPaneBits) + 1;
  return windows;
}

void take_buffers(Passes& passes, const SortKeys& keys, const Windows& windows,
                  Workspace& workspace) {
  const int64_t count = keys.rows * keys.length;
  const auto take_arrays = [&](int64_t element_bytes) {
    return workspace.take_vectors<std::byte>(count * element_bytes);
  };
  if (passes.count > 2 || passes.gives_words)
    passes.words[0] = take_arrays(passes.count > 2 ? keys.word_bytes() : keys.width);
  if (passes.gives_places && !keys.are_groups)
    passes.places[0] = reinterpret_cast<int32_t*>(take_arrays(sizeof(int32_t)));
  passes.has_pairs[1] = keys.word_bytes() == 4 && passes.gives_places;
  // Pairs would reach from the first buffer's words into its places, and so into other rows.
  passes.has_pairs[0] =
      passes.has_pairs[1] && passes.count > 2 && !keys.are_groups && keys.rows == 1;
  if (passes.count > 1 || windows.count > 0) {
    passes.words[1] = take_arrays(keys.word_bytes() + passes.gives_places * sizeof(int32_t));
    if (passes.words[1] && keys.word_bytes() == 8) {
      passes.places[1] = reinterpret_cast<int32_t*>(passes.words[1] + count * keys.word_bytes());
    }
  }
}

void take_tables(Passes& passes, const SortKeys& keys, Workspace& workspace, const Device& device) {
  passes.thread_keys =
      fills_device(keys, device) ? Passes::many_keys(keys.word_bytes()) : Passes::kFewKeys;
  const int64_t tiles = ceil_div<int64_t>(keys.length, Passes::kThreads * passes.thread_keys);
  check_block_count(keys.rows * tiles);
  passes.tiles_per_row = Divider(tiles);
  const int64_t tally_tiles =
      ceil_div<int64_t>(keys.length, Passes::kThreads * Passes::tally_keys(passes.thread_keys));
  passes.tallies_per_row =
      Divider(least(ceil_div(kTallyBlocks * device.multiprocessors, keys.rows), tally_tiles));

  const int64_t table_bytes =
      keys.rows * passes.count * passes.bin_pairs * int64_t{sizeof(uint64_t)};
  const int64_t row_bytes = keys.rows * int64_t{sizeof(Passes::RowState)};
  static_assert(sizeof(Passes::RowState) % sizeof(uint64_t) == 0);
  passes.rows = workspace.take<Passes::RowState>(row_bytes);
  passes.totals = workspace.take<uint32_t>(table_bytes);
  passes.statuses = workspace.take<uint64_t>(table_bytes * (tiles - 1));
}

void take_sizes(Windows& windows, const SortKeys& keys, Workspace& workspace) {
  const auto take_for_each_row = [&](int words) {
    return workspace.take<uint32_t>(keys.rows * words * sizeof(uint32_t));
  };
  windows.sizes = take_for_each_row(windows.count);
  if (!windows.is_sorted_twice) return;
  windows.pane_sizes = take_for_each_row(windows.panes);
  windows.sorted_tiles = take_for_each_row(windows.count);
  windows.tickets = workspace.take<uint64_t>(sizeof(uint64_t));
}

}  // namespace baracuda
