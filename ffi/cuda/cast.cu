// cast on CUDA.
//
// Each access moves a whole vector of the wider type and as many elements of the narrower, so
// both arrays are coalesced. The last block takes what is left an element at a time, and an odd
// length costs nothing.

#include "cuda/vectors.cuh"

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
            bool vectorised) {
  using Shape = CastShape<From, To>;
  const int64_t start = int64_t{blockIdx.x} * Shape::kBlockElements;
  source += start;
  result += start;

  if (!vectorised || size - start < Shape::kBlockElements) {
    const int count = static_cast<int>(least(size - start, Shape::kBlockElements));
    JB_NO_UNROLL
    for (int i = thread_index(); i < count; i += kThreads) result[i] = converter(source[i]);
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

void run(const CastPlan& plan, cudaStream_t stream) {
  visit_cast(plan, [&]<class From, class To>(auto converter, const From* source, To* result) {
    launch<kThreads>(convert<From, To>, ceil_div(plan.size, CastShape<From, To>::kBlockElements), 0,
                     stream, converter, source, result, plan.size, plan.vectorised);
  });
}

}  // namespace baracuda::cuda
