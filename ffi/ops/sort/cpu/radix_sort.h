// Sorts *items* on the CPU: unsigned integers that hold a key in their high bits, and may hold its
// place in the low ones.

#pragma once

#include "cpu/team.h"

namespace baracuda::cpu {

// Sorts `count` items, which are below 2^`high` and already ascend in their `low` lowest bits. It
// overwrites as many of `spare`. `Item` is uint32_t or uint64_t.
template <class Item>
void sort_items(Item* items, Item* spare, int count, int low, int high, const Team& team);

}  // namespace baracuda::cpu
