#include "ops/tiles/tuning/stagger.h"

#include <algorithm>
#include <array>
#include <map>

#include "cuda/sizes.h"

namespace baracuda {
namespace {

using cuda::kBankBytes;
using cuda::kWarpSize;

constexpr int kSamples = 8;

// The passes over the banks that the first warp needs for a sample of its reads.
int count_passes(const SumCopiesPlan& plan, const Stagger& stagger) {
  const FoldLayout& layout = plan.fold;
  // Half a warp at a time reads eight-byte terms.
  const int word_bytes = most(layout.term_bytes, kBankBytes);
  const Divider word(word_bytes), banks(kWarpSize * kBankBytes / word_bytes);
  const Divider lanes(layout.lanes), terms(plan.num_terms), copies(layout.copies);
  int passes = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const uint32_t first = sample % layout.at_once * least(layout.lanes, kWarpSize);
    uint32_t reads[kWarpSize] = {}, last_row[kWarpSize] = {};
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

Stagger best_of_trials(const SumCopiesPlan& plan, int trials) {
  // With about two passes for a read, the banks keep up with the memory.
  constexpr int kFewPasses = 2 * kSamples + 1;
  // The levels in a warp already take consecutive terms.
  const int levels = most(kWarpSize / plan.fold.lanes, 1);
  const std::array lanes = {plan.row_length, 2, 4, 8, 16};
  Stagger best = {};
  int fewest = count_passes(plan, best);
  for (int i = 0; i < trials && fewest > kFewPasses; ++i) {
    const int distance = 1 + i / std::ssize(lanes);
    const Stagger stagger = {Divider(lanes[i % lanes.size()]), distance * levels};
    if (const int passes = count_passes(plan, stagger); passes < fewest) {
      best = stagger;
      fewest = passes;
    }
  }
  return best;
}

}  // namespace

Stagger choose_stagger(const SumCopiesPlan& plan, std::span<const Axis> inner) {
  // A trial takes the host a few microseconds, a small part of the time for this much input.
  constexpr int64_t kBytesPerTrial = 64 << 20, kMaxTrials = 32;
  constexpr size_t kMaxRemembered = 256;

  // A warp whose reads span less than this needs at most two passes.
  const FoldLayout& fold = plan.fold;
  const int span = plan.first_term(least(plan.tiling.max_small, kWarpSize) - 1);
  if (span * fold.term_bytes < 2 * kWarpSize * kBankBytes) return {};

  // A handler plans in every call, so each thread remembers its answers by all that they depend on.
  thread_local std::map<std::vector<int64_t>, Stagger> remembered;
  const int64_t trials = least(1 + plan.source_bytes / kBytesPerTrial, kMaxTrials);
  std::vector<int64_t> question = {trials,          fold.lanes,  fold.depth, fold.at_once,
                                   fold.term_bytes, fold.copies, fold.stage};
  for (const auto& [length, kind] : inner) question.insert(question.end(), {length, int64_t(kind)});
  if (const auto found = remembered.find(question); found != remembered.end()) return found->second;
  if (remembered.size() == kMaxRemembered) remembered.clear();
  return remembered[std::move(question)] = best_of_trials(plan, static_cast<int>(trials));
}

}  // namespace baracuda
