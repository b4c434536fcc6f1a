// The CPU kernels. No result depends on the number of threads.

#pragma once

#include "cpu/threads.h"
#include "xla/targets.h"

namespace baracuda::cpu {

void run(const RearrangePlan& plan, const Threads& threads);
void run(const SumCopiesPlan& plan, const Threads& threads);
void run(const CastPlan& plan, const Threads& threads);
void run(const EncodePlan& plan, const Threads& threads);
void run(const DecodePlan& plan, const Threads& threads);
void run(const SumSegmentsPlan& plan, const Threads& threads);

}  // namespace baracuda::cpu
