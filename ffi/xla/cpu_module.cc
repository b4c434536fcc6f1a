// The CPU extension. It is built once for each instruction set, as separate modules, so that the
// linker cannot mix their code.

#include <sys/mman.h>

#include <thread>

#include "cpu/threads.h"
#include "xla/bindings.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace baracuda {
namespace {

// Writing a large, fresh result is bound by page faults. All of it is about to be written, so huge
// pages waste nothing. This is only a hint, and the kernel is free to ignore it.
void advise_huge_pages([[maybe_unused]] const Array& result) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto address = reinterpret_cast<uintptr_t>(result.data);
  const uintptr_t begin = round_up(address, kHugePage);
  const uintptr_t end = (address + result.bytes()) / kHugePage * kHugePage;
  if (begin + kHugePage < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

struct CpuBackend {
  static constexpr Platform kPlatform = Platform::kCpu;
  using Where = cpu::Threads;
  using Context = ffi::ThreadPool;
  using Resource = ffi::ThreadPool;

  static Device device() { return {}; }

  template <class Binding, class Function>
  static auto finish(Binding binding, Function function) {
    return binding.To(function);
  }

  template <class Plan>
  static void run(const Call& call, const Plan& plan, ffi::ThreadPool pool) {
    for (const Array& result : call.results) advise_huge_pages(result);
    const auto schedule = [&](std::function<void()> task) { pool.Schedule(std::move(task)); };
    dispatch(plan, cpu::Threads(pool.num_threads(), schedule));
  }

  template <class Plan>
  static void run_alone(const Plan& plan, int threads) {
    std::vector<std::thread> pool;
    const auto schedule = [&](std::function<void()> task) { pool.emplace_back(std::move(task)); };
    dispatch(plan, cpu::Threads(threads, schedule));
    for (std::thread& thread : pool) thread.join();
  }

  static std::shared_ptr<std::byte> allocate(size_t bytes) {
    return {new std::byte[bytes], std::default_delete<std::byte[]>()};
  }

  static void copy(void* to, const void* from, size_t bytes) {
    if (bytes > 0) memcpy(to, from, bytes);
  }
};

// Whether `_cpu_avx2` can run: these are the features that CMakeLists.txt turns on for it.
bool processor_has_avx2() {
#ifdef __x86_64__
  // Older Clangs do not know F16C by name.
  unsigned eax, ebx, ecx, edx;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  return has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
#else
  return false;
#endif
}

}  // namespace
}  // namespace baracuda

// The name is itself a macro, which has to be expanded first.
#define JB_MODULE(name) NB_MODULE(name, module)

JB_MODULE(JAX_BARACUDA_MODULE) {
  baracuda::define_module<baracuda::CpuBackend>(module);
  module.def("processor_has_avx2", baracuda::processor_has_avx2);
}
