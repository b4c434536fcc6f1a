// The CUDA extension. The runtime is linked statically, so it imports without a driver or a GPU.

#include "cuda/stream.h"
#include "xla/bindings.h"

namespace baracuda {
namespace {

struct CudaBackend {
  static constexpr Platform kPlatform = Platform::kCuda;
  using Where = cuda::Stream;
  using Context = ffi::PlatformStream<cudaStream_t>;
  using Resource = cudaStream_t;

  // The one that XLA has made current. Unlike `cudaGetDeviceProperties`, this is quick.
  static Device device() {
    int ordinal;
    cuda::check(cudaGetDevice(&ordinal));
    const auto read = [&](cudaDeviceAttr attribute) {
      int value;
      cuda::check(cudaDeviceGetAttribute(&value, attribute, ordinal));
      return value;
    };
    Device device = {read(cudaDevAttrMultiProcessorCount),
                     read(cudaDevAttrMaxSharedMemoryPerMultiprocessor), /*cooperates=*/false};
#if CUDART_VERSION >= 12060
    // XLA may record a launch in a branch of a graph. CUDA refuses a cooperative one there before
    // 12.6, and whenever processes share the device through MPS.
    int driver;
    cuda::check(cudaDriverGetVersion(&driver));
    device.cooperates =
        driver >= 12060 && read(cudaDevAttrCooperativeLaunch) && !read(cudaDevAttrMpsEnabled);
#endif
    return device;
  }

  // The kernels only enqueue work on the stream, so XLA may record them in a CUDA graph.
  template <class Binding, class Function>
  static auto finish(Binding binding, Function function) {
    return binding.To(function, {ffi::Traits::kCmdBufferCompatible});
  }

  template <class Plan>
  static void run(const Call&, const Plan& plan, cudaStream_t stream) {
    dispatch(plan, cuda::Stream(stream));
  }

  template <class Plan>
  static void run_alone(const Plan& plan, int /*threads*/) {
    dispatch(plan, cuda::Stream(nullptr));
    cuda::check(cudaStreamSynchronize(nullptr));
  }

  static std::shared_ptr<std::byte> allocate(size_t bytes) {
    void* memory = nullptr;
    cuda::check(cudaMalloc(&memory, most(bytes, 1)));
    return {static_cast<std::byte*>(memory), cudaFree};
  }

  static void copy(void* to, const void* from, size_t bytes) {
    if (bytes > 0) cuda::check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }
};

}  // namespace
}  // namespace baracuda

NB_MODULE(_cuda, module) { baracuda::define_module<baracuda::CudaBackend>(module); }
