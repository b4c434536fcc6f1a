# The planners, the kernels and the extension modules. Only a module's own source includes Python's
# headers, so the rest is compiled once for all versions of Python.

set(ffi "${CMAKE_CURRENT_LIST_DIR}")

# The kernels reinterpret buffers as words and vectors. They never read a floating-point flag, and
# saying so lets their selects vectorise. Their wide vectors never leave a source file, so have no ABI.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-psabi;-fno-strict-aliasing;-fno-trapping-math;-ffp-contract=off>")
if(JAX_BARACUDA_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-O0;-g1>")
  add_link_options(${sanitizers})
endif()
if(JAX_BARACUDA_RELEASE)
  # These copies of the runtime stay private, since jaxlib brings the system's into the process.
  add_link_options(-static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endif()

# Parsing these is most of the work of compiling a small source file.
set(standard_headers <algorithm> <array> <atomic> <cmath> <functional> <memory> <span> <sstream>
                     <thread> <variant> <vector>)

# The families are found by their folders. Each source includes its own family's plan alone, so a
# change to one rebuilds no other's kernels.
#
# The planners and the reading of XLA's call frames, which all the extensions share.
file(GLOB plan_sources CONFIGURE_DEPENDS "${ffi}/base/*.cc" "${ffi}/ops/*/*.cc"
     "${ffi}/ops/*/tuning/*.cc")
add_library(planner STATIC ${plan_sources} "${ffi}/xla/handlers.cc")
target_precompile_headers(planner PRIVATE ${standard_headers})
target_include_directories(planner PUBLIC "${ffi}")
target_include_directories(planner SYSTEM PUBLIC "${JAXLIB_DIR}/include")
target_compile_definitions(planner INTERFACE JAX_BARACUDA_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
                                             JAX_BARACUDA_JAXLIB_VERSION="${JAXLIB_VERSION}")

# Modules of one domain would pass exceptions to each other, and each may have its own C++ runtime.
function(add_extension name source kernels)
  nanobind_add_module(${name} STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN jax_baracuda${name}
                      "${ffi}/xla/${source}")
  target_link_libraries(${name} PRIVATE ${kernels} planner Threads::Threads)
  target_compile_definitions(${name} PRIVATE JAX_BARACUDA_MODULE=${name})
  install(TARGETS ${name} LIBRARY DESTINATION jax_baracuda)
endfunction()

# Further arguments are the flags of the instruction set.
function(add_cpu_extension name)
  file(GLOB sources CONFIGURE_DEPENDS "${ffi}/cpu/*.cc" "${ffi}/ops/*/cpu/*.cc")
  add_library(${name}_kernels OBJECT ${sources})
  target_precompile_headers(${name}_kernels PRIVATE ${standard_headers})
  target_include_directories(${name}_kernels PRIVATE "${ffi}")
  target_compile_options(${name}_kernels PUBLIC ${ARGN} PRIVATE -fno-stack-protector)
  add_extension(_${name} cpu_module.cc ${name}_kernels)
endfunction()

add_cpu_extension(cpu)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_extension(cpu_avx2 -mavx2 -mbmi -mbmi2 -mf16c -mpopcnt)
endif()

if(CMAKE_CUDA_COMPILER_LOADED)
  file(GLOB cuda_sources CONFIGURE_DEPENDS "${ffi}/cuda/*.cu" "${ffi}/ops/*/cuda/*.cu")
  add_library(cuda_kernels STATIC ${cuda_sources})
  target_include_directories(cuda_kernels PUBLIC "${ffi}")
  target_include_directories(cuda_kernels SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(cuda_kernels PRIVATE --expt-relaxed-constexpr)
  if(JAX_BARACUDA_RELEASE)
    # --compress-mode would pack tighter, but needs the driver of CUDA 12.4.
    target_compile_options(cuda_kernels PRIVATE -Xfatbin=-compress-all)
  endif()
  target_link_libraries(cuda_kernels INTERFACE planner)
  add_extension(_cuda cuda_module.cc cuda_kernels)
endif()
