// cast on CUDA.
//
// Each access moves a whole vector of the wider type and as many elements of the narrower, so
// both arrays are coalesced. A few more blocks take what is left, an element for each thread, so
// an odd length costs nothing. If an array is not aligned, such blocks take all of it.

#include "cuda/stream.h"
#include "cuda/vectors.cuh"
#include "ops/cast/cast.h"

namespace baracuda::cuda {
namespace {

constexpr int kThreads = 256;

template <class From, class To>
struct CastShape {
  static constexpr int kSize = cast_vector_size(sizeof(From), sizeof(To));
  // Narrow loads need more of them in flight.
  static constexpr int kBatch = sizeof(From) < sizeof(To) ? 4 : 2;
  static constexpr int kBlockElements = kThreads * kBatch * kSize;
};

template <class From, class To>
__global__ void __launch_bounds__(kThreads)
    convert(const Converter<From, To> converter, const From* source, To* result, int64_t size,
            uint32_t vector_blocks) {
  using Shape = CastShape<From, To>;
  const int64_t start = int64_t{least(blockIdx.x, vector_blocks)} * Shape::kBlockElements;
  source += start;
  result += start;
  if (blockIdx.x >= vector_blocks) {
    const int64_t i = int64_t{blockIdx.x - vector_blocks} * kThreads + thread_index();
    if (i < size - start) result[i] = converter(source[i]);
    return;
  }

  Pack<From, Shape::kSize> in[Shape::kBatch];
  const auto at = [](int k) { return (k * kThreads + thread_index()) * Shape::kSize; };
  JB_UNROLL
  for (int k = 0; k < Shape::kBatch; ++k) in[k] = load<Pack<From, Shape::kSize>>(source + at(k));
  JB_UNROLL
  for (int k = 0; k < Shape::kBatch; ++k) {
    Pack<To, Shape::kSize> out;
    JB_UNROLL
    for (int i = 0; i < Shape::kSize; ++i) out[i] = converter(in[k][i]);
    store_global(result + at(k), out);
  }
}

}  // namespace

void run(const CastPlan& plan, const Stream& stream) {
  visit_cast(plan, [&]<class From, class To>(auto converter, const From* source, To* result) {
    constexpr int kElements = CastShape<From, To>::kBlockElements;
    const int64_t whole = plan.vectorised ? plan.size / kElements : 0;
    stream.launch<convert<From, To>, kThreads>(
        whole + ceil_div(plan.size - whole * kElements, kThreads), 0, converter, source, result,
        plan.size, whole);
  });
}

}  // namespace baracuda::cuda
