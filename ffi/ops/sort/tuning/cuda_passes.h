// Lays out the passes over long rows on CUDA, and the windows of their inverse.

#pragma once

#include "ops/sort/radix.h"

namespace baracuda {

// Cuts the lowest `bits` of each part into as few equal digits as have up to `max_bits`.
void cut_digits(Passes& passes, int parts, int bits, int max_bits);

// The caller provides the arrays that have an element for each key.
Windows cut_windows(const SortKeys& keys, Workspace& workspace, const Device& device);

// Takes the tables and the buffers. The places of groups end in their order, which the caller sets.
void lay_out(Passes& passes, const SortKeys& keys, bool has_windows, Workspace& workspace,
             const Device& device);

}  // namespace baracuda
