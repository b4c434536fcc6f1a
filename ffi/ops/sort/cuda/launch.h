// The radix sorts on CUDA, as `run` launches them.

#pragma once

#include "cuda/stream.h"
#include "ops/sort/group.h"
#include "ops/sort/sort.h"

namespace baracuda::cuda {

// For rows of up to kMaxShortSort keys. These write all the results.
void launch_packed_rows(const SortPlan& plan, const Stream& stream);
void launch_packed_rows(const GroupPlan& plan, const Stream& stream);
void launch_counted_rows(const GroupPlan& plan, const Stream& stream);

// The same for keys of one part, none of which may be unequal to itself.
void launch_hashed_rows(const SortPlan& plan, const Stream& stream);

// Writes the inverse and the index of short rows, given their values and `num_runs`. No key may be
// unequal to itself.
void launch_find_slots(const SortPlan& plan, const Stream& stream);

// For longer rows of groups. It writes the order, any inverse, and the counts below the limit.
void launch_split(const GroupPlan& plan, const Stream& stream);
void launch_split_at_once(const GroupPlan& plan, const Stream& stream);

// The same by way of buckets, which the first makes. Those that are gathered give no inverse.
void launch_buckets(const SortKeys& keys, const BucketSplit& split, const Stream& stream);
void launch_bucket_split(const BucketSplit& split, const Groups& groups, const Stream& stream);
void launch_gather(const BucketSplit& split, const Groups& groups, const Stream& stream);

// For longer ones, if a census is tried. Its verdict tells the kernels after it whether to run.
void launch_census(const Encoding& encoding, const Census& census, const Stream& stream);

// For longer ones. If the keys are of groups, this also writes their counts and any inverse.
void launch_passes(const SortKeys& keys, const Passes& passes, const Groups& groups,
                   const Stream& stream);

// These come before and after the passes that try a shortcut.
void launch_shortcut_choice(const SortKeys& keys, const Passes& passes, const Stream& stream);
void launch_shortcut(const SortKeys& keys, const Passes& passes, const Stream& stream);

// If there are windows, this takes `values` in the sorted order, or else their positions there, to
// their keys' places in `inverse`. The two may be one array.
void launch_unsort(const SortKeys& keys, const Windows& windows, const int32_t* values,
                   int32_t* inverse, const Stream& stream);

}  // namespace baracuda::cuda
