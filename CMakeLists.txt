cmake_minimum_required(VERSION 3.25.2)
project(jax_baracuda VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

set(JAX_BARACUDA_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO if nvcc is found")
option(JAX_BARACUDA_SANITIZE "Build the CPU kernels with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Prints a Python expression into `variable`.
function(ask_python variable code)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "${code}"
    OUTPUT_VARIABLE answer
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()
ask_python(JAXLIB_DIR "import jaxlib; print(jaxlib.__path__[0])")
ask_python(JAXLIB_VERSION "import jaxlib.version as v; print(v.__version__)")

# The kernels reinterpret buffers as words and vectors. They never read a floating-point flag, and
# saying so lets their selects vectorise. Their wide vectors never leave a source file, so have no ABI.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-psabi;-fno-strict-aliasing;-fno-trapping-math;-ffp-contract=off>")
if(JAX_BARACUDA_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-O0;-g1>")
  add_link_options(${sanitizers})
endif()

# Parsing these is most of the work of compiling a small source file.
set(standard_headers <algorithm> <array> <atomic> <cmath> <functional> <memory> <span> <sstream>
                     <thread> <variant> <vector>)

# The families are found by their folders. Each source includes its own family's plan alone, so a
# change to one rebuilds no other's kernels.
#
# The planners and the reading of XLA's call frames, which all the extensions share.
file(GLOB plan_sources CONFIGURE_DEPENDS ffi/base/*.cc ffi/ops/*/*.cc ffi/ops/*/tuning/*.cc)
add_library(planner STATIC ${plan_sources} ffi/xla/handlers.cc)
target_precompile_headers(planner PRIVATE ${standard_headers})
target_include_directories(planner PUBLIC ffi)
target_include_directories(planner SYSTEM PUBLIC "${JAXLIB_DIR}/include")
target_compile_definitions(planner INTERFACE JAX_BARACUDA_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
                                             JAX_BARACUDA_JAXLIB_VERSION="${JAXLIB_VERSION}")

function(add_extension name)
  nanobind_add_module(${name} NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN jax_baracuda ${ARGN})
  target_link_libraries(${name} PRIVATE planner Threads::Threads)
  target_compile_definitions(${name} PRIVATE JAX_BARACUDA_MODULE=${name})
  install(TARGETS ${name} LIBRARY DESTINATION jax_baracuda)
endfunction()

file(GLOB cpu_sources CONFIGURE_DEPENDS ffi/cpu/*.cc ffi/ops/*/cpu/*.cc)
add_extension(_cpu ffi/xla/cpu_module.cc ${cpu_sources})
target_precompile_headers(_cpu PRIVATE ${standard_headers})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_extension(_cpu_avx2 ffi/xla/cpu_module.cc ${cpu_sources})
  target_precompile_headers(_cpu_avx2 PRIVATE ${standard_headers})
  target_compile_options(_cpu_avx2 PRIVATE -mavx2 -mbmi -mbmi2 -mf16c -mpopcnt)
endif()

include(ffi/cuda/toolchain.cmake)
if(CMAKE_CUDA_COMPILER_LOADED)
  file(GLOB cuda_sources CONFIGURE_DEPENDS ffi/cuda/*.cu ffi/ops/*/cuda/*.cu)
  add_library(cuda_kernels STATIC ${cuda_sources})
  target_include_directories(cuda_kernels PUBLIC ffi)
  target_include_directories(cuda_kernels SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(cuda_kernels PRIVATE --expt-relaxed-constexpr -lineinfo)
  target_link_libraries(cuda_kernels INTERFACE planner)
  add_extension(_cuda ffi/xla/cuda_module.cc)
  target_link_libraries(_cuda PRIVATE cuda_kernels)
endif()
