# Finds a CUDA compiler as JAX_BARACUDA_CUDA asks, chooses the architectures and enables CUDA.

string(TOUPPER "${JAX_BARACUDA_CUDA}" wanted)
if(NOT wanted MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "JAX_BARACUDA_CUDA must be ON, OFF or AUTO, got '${JAX_BARACUDA_CUDA}'.")
endif()
if(wanted STREQUAL "OFF")
  message(STATUS "jax-baracuda: building the CPU kernels only, because JAX_BARACUDA_CUDA is OFF.")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER "$ENV{CUDACXX}")
endif()

set(in_a_wheel "/nvidia/cu13/bin/nvcc$")

# Passes over a compiler that cannot build the kernels, so that a later one gets its turn.
function(check_nvcc is_usable nvcc)
  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
  cmake_path(SET root NORMALIZE "${nvcc}/../..")
  if(NOT banner MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    message(STATUS "jax-baracuda: ignoring ${nvcc}, which is not a working CUDA 12 or later.")
    set(${is_usable} FALSE PARENT_SCOPE)
  elseif(nvcc MATCHES "${in_a_wheel}" AND NOT EXISTS "${root}/include/cccl")
    # JAX's own CUDA support installs nvcc without all the headers.
    message(STATUS "jax-baracuda: ignoring ${nvcc}, because nvidia-cuda-cccl is not installed.")
    set(${is_usable} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(NOT CMAKE_CUDA_COMPILER)
  ask_python(wheel_dirs "import sys; print(';'.join(f'{p}/nvidia/cu13/bin' for p in sys.path if p))")
  find_program(
    nvcc nvcc
    PATHS ENV PATH "$ENV{CUDA_HOME}/bin" ${wheel_dirs} /usr/local/cuda/bin
    VALIDATOR check_nvcc
    NO_DEFAULT_PATH NO_CACHE)
  if(nvcc)
    set(CMAKE_CUDA_COMPILER "${nvcc}")
  elseif(wanted STREQUAL "ON")
    message(FATAL_ERROR "JAX_BARACUDA_CUDA is ON, but no usable nvcc was found. Put one on the PATH, "
                        "or set JAX_BARACUDA_CUDA=ON in the environment and install without "
                        "--no-build-isolation, which brings NVIDIA's compiler wheels.")
  else()
    message(WARNING "jax-baracuda: no usable nvcc was found, so only the CPU kernels are built. For "
                    "the CUDA kernels, install again with JAX_BARACUDA_CUDA=ON.")
    return()
  endif()
endif()

if(CMAKE_CUDA_COMPILER MATCHES "${in_a_wheel}")
  string(REGEX REPLACE "/bin/nvcc$" "" CUDA_WHEELS_DIR "${CMAKE_CUDA_COMPILER}")
  keep_in_place(CUDA_WHEELS_DIR bin/* include/* lib/libcuda* nvvm/*)
  set(CMAKE_CUDA_COMPILER "${CUDA_WHEELS_DIR}/bin/nvcc")
  # The wheels keep their libraries in lib, where nvcc looks in lib64.
  string(APPEND CMAKE_CUDA_FLAGS " -L\"${CUDA_WHEELS_DIR}/lib\"")
  link_directories("${CUDA_WHEELS_DIR}/lib")
endif()

if(DEFINED CMAKE_CUDA_ARCHITECTURES OR NOT "$ENV{CUDAARCHS}" STREQUAL "")
  # The user has chosen.
elseif(JAX_BARACUDA_RELEASE)
  # Machine code also runs on the later minor versions of its major one, such as 10.3 and 12.1.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real 89-real 90-real 100-real 120)
else()
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE present ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
  list(TRANSFORM present REPLACE "\\." "")
  list(FILTER present EXCLUDE REGEX "^[1-7].$") # The kernels need sm_80.
  list(REMOVE_DUPLICATES present)
  if(present)
    set(CMAKE_CUDA_ARCHITECTURES ${present})
  else()
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
endif()

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
if(JAX_BARACUDA_RELEASE AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  message(FATAL_ERROR "A release needs CUDA 12, whose runtime works with the drivers of 12 and 13 "
                      "alike, got ${CMAKE_CUDA_COMPILER_VERSION}. Name another nvcc in CUDACXX.")
endif()
message(STATUS "jax-baracuda: building CUDA kernels for ${CMAKE_CUDA_ARCHITECTURES} with "
               "${CMAKE_CUDA_COMPILER}.")
