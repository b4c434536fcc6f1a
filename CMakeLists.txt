cmake_minimum_required(VERSION 3.25.2)
project(jax_baracuda VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

set(JAX_BARACUDA_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO if nvcc is found")
option(JAX_BARACUDA_SANITIZE "Build the CPU kernels with AddressSanitizer and UBSan" OFF)
option(JAX_BARACUDA_RELEASE "Build for other machines: every GPU, and the C++ runtime linked in" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
                                             ${SKBUILD_SABI_COMPONENT})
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
ask_python(NANOBIND_DIR "import nanobind; print(nanobind.__path__[0])")

include(ffi/reuse.cmake)
keep_in_place(JAXLIB_DIR include/xla/ffi/*)
keep_in_place(NANOBIND_DIR cmake/* ext/* include/* src/*)
set(nanobind_DIR "${NANOBIND_DIR}/cmake")
find_package(nanobind CONFIG REQUIRED)
include(ffi/cuda/toolchain.cmake)

if(SKBUILD)
  use_ccache()
  # Each isolated build starts by deleting the top folder's objects, but spares a subdirectory's.
  add_subdirectory(ffi)
else()
  include(ffi/CMakeLists.txt)
endif()
