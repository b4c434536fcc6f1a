// Plans unique_consecutive.

#pragma once

#include "base/tiled_encoding.h"

namespace baracuda {

struct EncodePlan : TiledEncoding {
  enum class Kernel { kNone, kChainedTiles, kPackedRows, kElements, kEachRow, kShortRows, kParts };
  static constexpr std::string_view kKernelNames[] = {"none",
                                                      "encode_chained_tiles",
                                                      "encode_packed_rows",
                                                      "encode_elements",
                                                      "encode_each_row",
                                                      "encode_short_rows",
                                                      "encode_parts"};

  Kernel kernel;
};

// These take the arrays and attributes of `check_encoding`, the second with parts.
Planned<EncodePlan> plan_encode(const Call& call);
Planned<EncodePlan> plan_encode_parts(const Call& call);

// These choose the kernel and its tiles, for a batch that has rows.
void tune_for_cpu(Planned<EncodePlan>& planned, Workspace& workspace);
void tune_for_cuda(Planned<EncodePlan>& planned, Workspace& workspace);

namespace cpu {
void run(const EncodePlan& plan, const Threads& threads);
}
namespace cuda {
void run(const EncodePlan& plan, const Stream& stream);
}

}  // namespace baracuda
