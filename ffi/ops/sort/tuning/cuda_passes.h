// Lays out the passes over long rows on CUDA, and the windows of their inverse.

#pragma once

#include "ops/sort/radix.h"

namespace baracuda {

// Whether there are so many keys that time counts for more than launches.
bool fills_device(const SortKeys& keys, const Device& device);

// Cuts the lowest `bits` of each part into as few equal digits as have up to `max_bits`.
void cut_digits(Passes& passes, int parts, int bits, int max_bits);

// The caller provides the arrays that have an element for each key.
Windows cut_windows(const SortKeys& keys, const Device& device);

// The places of groups end in their order, which the caller sets.
void take_buffers(Passes& passes, const SortKeys& keys, const Windows& windows,
                  Workspace& workspace);

// These take what has to start as zeros.
void take_tables(Passes& passes, const SortKeys& keys, Workspace& workspace, const Device& device);
void take_sizes(Windows& windows, const SortKeys& keys, Workspace& workspace);

}  // namespace baracuda
