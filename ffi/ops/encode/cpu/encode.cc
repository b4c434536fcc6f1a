// unique_consecutive on the CPU.
//
// A row that fits the cache is one tile, and threads take whole rows. A longer one is a chain: a
// thread finds the heads in its tile, waits for the tile before to say how far the row has come,
// and writes its runs. Rows of a few keys are taken in groups, unless the keys have several parts.

#include "ops/encode/encode.h"

#include <atomic>
#include <thread>

#include "cpu/run_heads.h"
#include "cpu/short_rows.h"

namespace baracuda::cpu {
namespace {

template <class Key>
constexpr int64_t kSlotBytes = sizeof(Key) + sizeof(int32_t);

// The row's progress before `tile`. A status is all that its reader needs, so the order is relaxed.
Progress exchange_progress(const EncodePlan& plan, uint32_t tile, bool starts_row, Progress own) {
  uint64_t* status = plan.workspace + 1 + tile;
  TileStatus previous = {};
  while (!starts_row &&
         !(previous.word = std::atomic_ref(status[-1]).load(std::memory_order_relaxed))) {
    std::this_thread::yield();
  }
  const TileStatus so_far = TileStatus::of(TileStatus::kOfRowSoFar, previous.progress().then(own));
  std::atomic_ref(*status).store(so_far.word, std::memory_order_relaxed);
  return previous.progress();
}

template <class Key, bool kMasked, bool kParts>
void encode_tile(const EncodePlan& plan, uint32_t tile) {
  const auto [row, predecessors, column, elements, start] = plan.link(tile);
  RunHeads<Key, kMasked, kParts> heads(plan, row, column, elements);
  const Progress own = heads.find_heads();
  const Progress before =
      plan.workspace ? exchange_progress(plan, tile, predecessors == 0, own) : Progress{0, 0};
  heads.write(before, own);
  pad<Key>(plan, row, plan.padding_of_tile(column, elements, before.runs, own.runs));
}

// Calls `encode(tile)` for each tile of the chains, and pads the slots that no tile does.
template <class Key, class Encode>
void run_chains(const EncodePlan& plan, const Threads& threads, Encode encode) {
  if (plan.workspace) memset(plan.workspace, 0, plan.workspace_bytes());
  // Tiles go by ticket: a thread that took a range of them would wait for the whole range before
  // it.
  std::atomic<uint32_t> ticket = 0;
  threads.for_each(plan.num_tiles, plan.tile_length * plan.parts * sizeof(Key),
                   [&](int64_t) { encode(ticket.fetch_add(1, std::memory_order_relaxed)); });
  threads.for_each(plan.num_padders, plan.tile_length * kSlotBytes<Key>, [&](int64_t number) {
    const auto [row, slots] = plan.padder(static_cast<uint32_t>(number));
    pad<Key>(plan, row, slots);
  });
}

template <class Key, bool kMasked>
void encode_chained_tiles(const EncodePlan& plan, const Threads& threads) {
  run_chains<Key>(plan, threads,
                  [&](uint32_t tile) { encode_tile<Key, kMasked, false>(plan, tile); });
}

template <class Key, bool kMasked>
void encode_parts(const EncodePlan& plan, const Threads& threads) {
  if (plan.num_tiles > 0) {
    return run_chains<Key>(plan, threads,
                           [&](uint32_t tile) { encode_tile<Key, kMasked, true>(plan, tile); });
  }
  threads.for_each(plan.rows, (plan.length * sizeof(Key) + plan.size * kSlotBytes<Key>)*plan.parts,
                   [&](int64_t row) { encode_row<Key, kMasked, true>(plan, row); });
}

template <class Key, bool kMasked>
void encode_each_row(const EncodePlan& plan, const Threads& threads) {
  threads.for_each(plan.rows, plan.length * sizeof(Key) + plan.size * kSlotBytes<Key>,
                   [&](int64_t row) { encode_row<Key, kMasked>(plan, row); });
}

void encode_short_rows(const EncodePlan& plan, const Threads& threads) {
  for_each_group(plan, threads, [&](int64_t first_row, int rows, const void* keys) {
    encode_group(plan, first_row, rows, keys);
  });
}

}  // namespace

void run(const EncodePlan& plan, const Threads& threads) {
  visit_width<8>(plan.key_bytes(), [&]<class Key>(Key) {
    visit_flag(plan.where != nullptr, [&]<bool kMasked>(std::bool_constant<kMasked>) {
      switch (plan.kernel) {
        case EncodePlan::Kernel::kChainedTiles:
          return encode_chained_tiles<Key, kMasked>(plan, threads);
        case EncodePlan::Kernel::kEachRow:
          return encode_each_row<Key, kMasked>(plan, threads);
        case EncodePlan::Kernel::kShortRows:
          return encode_short_rows(plan, threads);
        case EncodePlan::Kernel::kParts:
          return encode_parts<Key, kMasked>(plan, threads);
        default:
          no_such_kernel();
      }
    });
  });
}

}  // namespace baracuda::cpu
