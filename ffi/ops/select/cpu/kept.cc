#include "ops/select/cpu/kept.h"

#include <numeric>

#include "cpu/flags.h"

namespace baracuda::cpu {
namespace {

int first_of_tile(const Selection& selection, int64_t number) {
  return static_cast<int>(least<int64_t>(number * selection.tile_length, selection.length));
}

// For each byte, the numbers of its set bits and then how many those are.
struct BitsOfByte {
  uint16_t numbers[256][8];
  uint8_t counts[256];
};

constexpr BitsOfByte kBitsOfByte = [] {
  BitsOfByte table = {};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) {
      if (byte >> bit & 1) table.numbers[byte][table.counts[byte]++] = bit;
    }
  }
  return table;
}();

// Appends `first` plus the number of each set bit, and returns the list's new end. Either way it
// writes a fixed number of places, so that only the density has to be predicted.
JB_INLINE uint16_t* append_bits(uint64_t word, uint16_t first, uint16_t* next) {
  constexpr int kFewBits = 4;
  if (const int count = std::popcount(word); count <= kFewBits) {
    for (int i = 0; i < kFewBits; ++i, word &= word - 1) next[i] = first + std::countr_zero(word);
    return next + count;
  }
  typedef uint16_t Eight __attribute__((vector_size(16), aligned(2)));
  Eight firsts = Eight{} + first;
  for (int i = 0; i < kWordBits; i += 8, firsts += 8) {
    const uint8_t byte = word >> i;
    *reinterpret_cast<Eight*>(next) =
        firsts + *reinterpret_cast<const Eight*>(kBitsOfByte.numbers[byte]);
    next += kBitsOfByte.counts[byte];
  }
  return next;
}

}  // namespace

KeptList::KeptList(const uint8_t* mask, int length) {
  uint16_t* end = places;
  int first = 0;
  for (; first + kWordBits <= length; first += kWordBits) {
    end = append_bits(pack_flags(mask + first, kWordBits), first, end);
  }
  if (const int rest = length - first; rest > 0 && first > 0) {
    const uint64_t last = pack_flags(mask + length - kWordBits, kWordBits);
    end = append_bits(last >> (kWordBits - rest), first, end);
  } else if (rest > 0) {
    uint8_t flags[kWordBits] = {};
    memcpy(flags, mask, rest);
    end = append_bits(pack_flags(flags, rest), first, end);
  }
  count = static_cast<int>(end - places);
}

PackedList::PackedList(const Selection& selection, int64_t first_row, int rows, int32_t* counts) {
  const int length = selection.length, size = selection.size, slices = rows * length;
  const uint8_t* mask = selection.mask_of(first_row);
  uint8_t repeated[kMaxListed];
  if (selection.shared && slices > 0) {
    memcpy(repeated, mask, length);
    for (int done = length; done < slices; done *= 2) {
      memcpy(repeated + done, repeated, least(done, slices - done));
    }
    mask = repeated;
  }
  const KeptList kept(mask, slices);
  const Divider by_length = selection.by_length;
  std::fill_n(counts, rows, 0);
  int listed = 0;
  for (int i = 0, previous_row = -1, slot = 0; i < kept.count; ++i) {
    const int row = by_length.divide(kept.places[i]);
    slot = (slot + 1) & -int{row == previous_row};
    previous_row = row;
    counts[row] = slot + 1;
    full[listed] = kept.places[i];
    compact[listed] = row * size + slot;
    listed += slot < size;
  }
  count = listed;
}

ChainedTile::ChainedTile(const Selection& selection, uint32_t tile) : row(tile) {
  number = selection.tiles_per_row.take_digit(row);
  begin = first_of_tile(selection, number);
  end = first_of_tile(selection, number + 1);
  const uint64_t* totals = selection.workspace + (tile - number);
  kept_before = number > 0 ? int(totals[number - 1]) : 0;
  kept_in_row = int(totals[selection.tiles_per_row.divisor - 1]);
}

void count_tile(const Selection& selection, uint32_t tile) {
  uint32_t row = tile;
  const uint32_t number = selection.tiles_per_row.take_digit(row);
  const int begin = first_of_tile(selection, number), end = first_of_tile(selection, number + 1);
  selection.workspace[tile] = count_flags(selection.mask_of(row) + begin, end - begin);
}

void add_up_tiles(const Selection& selection, int64_t row) {
  const int64_t tiles = selection.tiles_per_row.divisor;
  uint64_t* totals = selection.workspace + row * tiles;
  std::partial_sum(totals, totals + tiles, totals);
}

}  // namespace baracuda::cpu
