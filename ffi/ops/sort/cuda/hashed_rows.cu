// `unique` of short rows in which most keys are repeats.
//
// Each row gets a hash table, which counts its keys. Only the distinct ones are then listed and
// sorted, by as much of the network as they need. Where a key lands in the table and in the list
// changes from run to run, and does not matter.

#include "cuda/staging.cuh"
#include "ops/sort/cuda/hash_table.cuh"
#include "ops/sort/cuda/keys.cuh"
#include "ops/sort/cuda/launch.h"
#include "ops/sort/cuda/network.cuh"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256, kEach = kMaxShortSort / kThreads;

// A tile has the rows that fill it if each is given 2^`levels` places, as each is in the list.
struct Layout {
  int levels, cells_per_row;
  // Before the tables, each lane has a cell for its keys that are left out. They fill whole
  // vectors.
  int cells;
};

// A cell's note holds its ordinal's count below the first column, and later its slot.
template <class Word>
class HashedTile {
  static constexpr Word kVacant = HashTable<Word>::kVacant;
  static constexpr uint32_t kBlankNote = 0xffff0000;
  // A thread takes so many keys with no branch between them.
  static constexpr int kBatch = 4;

 public:
  JB_DEVICE HashedTile(const SortKeys& keys, const Encoding& encoding, const Layout& layout)
      : keys_(keys),
        encoding_(encoding),
        layout_(layout),
        row_threads_((1u << layout.levels) / kEach),
        row_in_tile_(threadIdx.x * kEach >> layout.levels),
        lane_(threadIdx.x & (row_threads_ - 1)),
        row_(int64_t{blockIdx.x} * rows() + row_in_tile_),
        own_keys_(row_ * keys.length, lane_, row_ < keys.rows ? keys.length : 0, row_threads_),
        lists_(uniform(reinterpret_cast<Word*>(dynamic_shared()))),
        table_{lists_ + kMaxShortSort,
               uniform(reinterpret_cast<uint32_t*>(lists_ + kMaxShortSort + layout.cells)),
               afresh(kWarpSize + row_in_tile_ * layout.cells_per_row),
               afresh(layout.cells_per_row - 1)} {}

  // Fills the tables and the lists.
  JB_DEVICE void insert_keys() {
    Word ordinals[kEach];
    if (keys_.where && lane_ == 0 && own_keys_.count > 0)
      prefetch_span(keys_.where + own_keys_.number, keys_.length);
    own_keys_.load(keys_.data, keys_.width, ordinals);
    clear();
    const uint32_t left_out = own_keys_.left_out(keys_, ordinals);
    to_ordinals(keys_.order, ordinals);
    __syncthreads();

    uint32_t fresh = 0;
    for_each_batch([&](int first) {
      Word held[kBatch];
      JB_UNROLL
      for (int i = first; i < first + kBatch; ++i) cells_[i] = table_.home(ordinals[i]);
      if (left_out >> first & ((1 << kBatch) - 1)) {
        JB_UNROLL
        for (int i = first; i < first + kBatch; ++i) {
          if (left_out >> i & 1) cells_[i] = threadIdx.x % kWarpSize, ordinals[i] = kVacant;
        }
      }
      JB_UNROLL
      for (int i = first; i < first + kBatch; ++i)
        held[i - first] = table_.take_if_vacant(cells_[i], ordinals[i]);
      JB_UNROLL
      for (int i = first; i < first + kBatch; ++i) {
        if (table_.insert(ordinals[i], cells_[i], held[i - first])) fresh |= 1 << i;
      }
    });
    // Equal floats can differ in their bits, and the first stands for them.
    if (encoding_.index || is_float()) {
      for_each_key([&](int i) { atomicMin(note(i), (lane_ + i * row_threads_) << 16); });
    }
    const int earlier = atomicAdd(shared().listed + row_in_tile_, __popc(fresh));
    Word* next = list(row_in_tile_) + earlier;
    for_each_key([&](int i) {
      if (fresh >> i & 1) *next++ = ordinals[i];
    });
    const int listed = __reduce_max_sync(kAllLanes, earlier + __popc(fresh));
    if (thread_index() % kWarpSize == 0) atomicMax(&shared().most_listed, listed);
    __syncthreads();
    for_each_key([&](int i) { atomicAdd(note(i), 1); });
  }

  // Returns the number of the row's distinct keys, and ends with a barrier.
  JB_DEVICE int sort_lists() const {
    const int levels = 32 - __clz(most(shared().most_listed, kEach) - 1);
    // Short lists need few warps. Blocks choose different ones, to keep all the schedulers busy.
    const int thread = (threadIdx.x + blockIdx.x * kWarpSize) % kThreads;
    const int row = thread * kEach >> levels, first = thread * kEach - (row << levels);
    const bool has_items = __any_sync(kAllLanes, row < rows());
    auto* const own = reinterpret_cast<Items*>(list(row < rows() ? row : 0) + first);
    Items items;
    if (has_items) {
      const int listed = row < rows() ? shared().listed[row] - first : 0;
      items = *own;
      JB_UNROLL
      for (int i = 0; i < kEach; ++i) items.each[i] = i < listed ? items.each[i] : kVacant;
    }
    Network<kThreads, Word>{thread, has_items, lists_}.sort(items.each, 1 << levels);
    __syncthreads();
    if (row < rows()) *own = items;
    // The last ordinal is in no list.
    const int runs = shared().listed[row_in_tile_] + ((table_.notes[table_.first] & 0xffff) > 0);
    __syncthreads();
    return runs;
  }

  // Writes all but the inverse, and leaves each cell's slot in its note.
  template <class Key>
  JB_DEVICE void write_slots(int runs) const {
    const int listed = shared().listed[row_in_tile_], size = encoding_.size;
    if (thread_index() < kWarpSize) table_.notes[thread_index()] = size;
    if (row_ >= keys_.rows) return;
    if (lane_ == 0) encoding_.num_runs[row_] = runs;
    const Word* const sorted = list(row_in_tile_);
    const Key fill = load<Key>(encoding_.fill.of_row(row_));
    Key* const values = pinned(reinterpret_cast<Key*>(encoding_.values) + row_ * size);
    int32_t* const counts = pinned(encoding_.counts + row_ * size);
    int32_t* const index = pinned(encoding_.index + (encoding_.index ? row_ * size : 0));
    // A row's threads start where its first sector does, so that they write whole ones. They can be
    // too few to wrap around by `warp_skew`, which would cut a sector at each step.
    const int skew = row_ * size % (kSectorBytes / int{sizeof(int32_t)});
    JB_NO_UNROLL
    for (int at = lane_ - skew; at < most(runs, size); at += row_threads_) {
      if (at < 0) continue;
      const uint32_t slot = at;
      Key value = fill;
      uint32_t note = keys_.length << 16;
      if (slot < runs) {
        const Word ordinal = slot < listed ? sorted[slot] : kVacant;
        note = replace(table_.notes[table_.find(ordinal)], least<uint32_t>(slot, size));
        value = keys_.order.ordinal<false>(ordinal);
        if (is_float())
          value = reinterpret_cast<const Key*>(keys_.data)[row_ * keys_.length + (note >> 16)];
      }
      if (slot >= size) continue;
      values[slot] = value;
      counts[slot] = note & 0xffff;
      if (encoding_.index) index[slot] = note >> 16;
    }
  }

  JB_DEVICE void write_inverse() const {
    int32_t* const inverse = pinned(encoding_.inverse + own_keys_.number);
    for_each_key([&](int i) {
      const int slot = *note(i);
      if (i < own_keys_.count) inverse[i * row_threads_] = slot;
    });
  }

 private:
  struct Shared {
    int listed[kThreads], most_listed;
  };
  struct alignas(kVectorBytes) Items {
    Word each[kEach];
  };

  JB_DEVICE static Shared& shared() {
    __shared__ Shared shared;
    return shared;
  }

  JB_DEVICE int rows() const { return kMaxShortSort >> layout_.levels; }
  JB_DEVICE Word* list(int row) const { return lists_ + (row << layout_.levels); }
  JB_DEVICE uint32_t* note(int i) const { return table_.notes + cells_[i]; }
  JB_DEVICE bool is_float() const { return keys_.order.equality.is_float; }

  JB_DEVICE void clear() const {
    const auto fill = [&](auto* array, uint32_t word) {
      const int vectors = layout_.cells * sizeof(*array) / kVectorBytes;
      JB_NO_UNROLL
      for (int i = thread_index(); i < vectors; i += kThreads)
        reinterpret_cast<Vector*>(array)[i] = {word, word, word, word};
    };
    fill(table_.ordinals, ~0u);
    fill(table_.notes, kBlankNote);
    shared().listed[thread_index()] = 0;
    if (thread_index() == 0) shared().most_listed = 0;
  }

  // A row fills more than half of its places.
  template <class Use>
  JB_DEVICE void for_each_batch(Use use) const {
    JB_UNROLL
    for (int first = 0; first < kEach; first += kBatch) {
      if (first <= kEach / 2 || first * row_threads_ < keys_.length) use(first);
    }
  }

  // It includes some that are missing.
  template <class Use>
  JB_DEVICE void for_each_key(Use use) const {
    for_each_batch([&](int first) {
      JB_UNROLL
      for (int i = first; i < first + kBatch; ++i) use(i);
    });
  }

  const SortKeys& keys_;
  const Encoding& encoding_;
  const Layout& layout_;
  // All the keys of a thread are of one row.
  const uint32_t row_threads_, row_in_tile_, lane_;
  const int64_t row_;
  const OwnSortKeys<kEach> own_keys_;
  Word* const lists_;
  const HashTable<Word> table_;
  uint32_t cells_[kEach];
};

template <class Word>
__global__ void __launch_bounds__(kThreads, sizeof(Word) == 4 ? 4 : 2)
    hash_packed_rows(const __grid_constant__ SortKeys keys,
                     const __grid_constant__ Encoding encoding,
                     const __grid_constant__ Layout layout) {
  HashedTile<Word> tile(keys, encoding, layout);
  tile.insert_keys();
  const int runs = tile.sort_lists();
  visit_key<Word>(keys.width, [&]<class Key>(Key) { tile.template write_slots<Key>(runs); });
  if (!encoding.inverse) return;
  __syncthreads();
  tile.write_inverse();
}

}  // namespace

void launch_hashed_rows(const SortPlan& plan, const Stream& stream) {
  const auto launch = [&]<class Word>(Word) {
    const int rows = kMaxShortSort >> plan.levels, each = HashTable<Word>::cells_for(plan.length);
    const Layout layout = {plan.levels, each, round_up(kWarpSize + rows * each, 4)};
    stream.launch<hash_packed_rows<Word>, kThreads, 92 * 1024>(
        ceil_div(plan.rows, rows),
        kMaxShortSort * sizeof(Word) + layout.cells * (sizeof(Word) + sizeof(uint32_t)),
        plan.sort_keys(), static_cast<const Encoding&>(plan), layout);
  };
  plan.key_bytes() == 8 ? launch(uint64_t{}) : launch(uint32_t{});
}

}  // namespace baracuda::cuda
