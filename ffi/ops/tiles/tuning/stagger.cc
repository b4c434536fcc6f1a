#include "ops/tiles/tuning/stagger.h"

#include <algorithm>
#include <array>

namespace baracuda {
namespace {

constexpr int kWarpLanes = 32, kBankBytes = 4, kSamples = 8;

// The passes over the banks that the first warp needs for a sample of its reads.
int count_passes(const SumCopiesPlan& plan, const FoldLayout& layout, const Stagger& stagger) {
  // Half a warp at a time reads eight-byte terms.
  const int word_bytes = most(layout.term_bytes, kBankBytes);
  const Divider word(word_bytes), banks(kWarpLanes * kBankBytes / word_bytes);
  const Divider lanes(layout.lanes), terms(plan.num_terms), copies(layout.copies);
  int passes = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const uint32_t first = sample % layout.at_once * least(layout.lanes, kWarpLanes);
    uint32_t reads[kWarpLanes] = {}, last_row[kWarpLanes] = {};
    for (uint32_t thread = 0; thread < banks.divisor; ++thread) {
      uint32_t level = thread;
      const uint32_t lane = lanes.take_digit(level);
      uint32_t next = level + sample * layout.depth + stagger.lanes.divide(lane) * stagger.terms;
      const uint32_t term = terms.take_digit(next), copy = copies.take_digit(next);
      const uint32_t offset =
          plan.first_term((first + lane) % plan.tiling.max_small) + plan.next_term(term);
      uint32_t row = word.divide(copy * layout.stage + offset * layout.term_bytes);
      const uint32_t bank = banks.take_digit(row);
      // Lanes that want the same word share a read.
      reads[bank] += reads[bank] == 0 || last_row[bank] != row;
      last_row[bank] = row;
    }
    passes += std::ranges::max(reads);
  }
  return passes;
}

}  // namespace

Stagger choose_stagger(const SumCopiesPlan& plan, const FoldLayout& layout) {
  // With about two passes for a read, the banks keep up with the memory.
  constexpr int kFewPasses = 2 * kSamples + 1;
  // A trial takes the host a few microseconds, a small part of the time for this much input.
  constexpr int64_t kBytesPerTrial = 64 << 20;

  Stagger best = {Divider(1), 0};
  const int span = plan.first_term(least(plan.tiling.max_small, kWarpLanes) - 1);
  if (span * layout.term_bytes < 2 * kWarpLanes * kBankBytes) return best;

  // The levels in a warp already take consecutive terms.
  const int levels = most(kWarpLanes / layout.lanes, 1);
  const std::array lanes = {plan.row_length, 2, 4, 8, 16};
  const int64_t trials = 1 + plan.source_bytes / kBytesPerTrial;
  int fewest = count_passes(plan, layout, best);
  for (int i = 0; i < least(trials, 32) && fewest > kFewPasses; ++i) {
    const int distance = 1 + i / std::ssize(lanes);
    const Stagger stagger = {Divider(lanes[i % lanes.size()]), distance * levels};
    if (const int passes = count_passes(plan, layout, stagger); passes < fewest) {
      best = stagger;
      fewest = passes;
    }
  }
  return best;
}

}  // namespace baracuda
