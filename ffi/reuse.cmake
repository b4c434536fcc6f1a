# Lets one install use what an earlier one compiled.

# An isolated build gets its requirements under a new path and with new dates, which Ninja and ccache
# take for changes. This copies those files of the folder in `variable` that match the patterns into
# the build folder, touching only what differs, and points `variable` at the copy.
function(keep_in_place variable)
  if(NOT SKBUILD)
    return()
  endif()
  string(TOLOWER "${variable}" name)
  set(original "${${variable}}")
  set(copy "${PROJECT_BINARY_DIR}/requirements/${name}")
  list(TRANSFORM ARGN PREPEND "${original}/" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files RELATIVE "${original}" ${patterns})
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY "${copy}/${folder}")
    file(COPY_FILE "${original}/${file}" "${copy}/${file}" ONLY_IF_DIFFERENT)
  endforeach()
  set(${variable} "${copy}" PARENT_SCOPE)
endfunction()

# Compiles through ccache where it is installed, unless the user has named a launcher.
function(use_ccache)
  find_program(ccache ccache NO_CACHE)
  if(NOT ccache OR DEFINED ENV{CCACHE_DISABLE} OR CMAKE_CXX_COMPILER_LAUNCHER
     OR CMAKE_CUDA_COMPILER_LAUNCHER)
    return()
  endif()
  # The base directory lets temporary build folders share results. Depend mode hashes whole files,
  # whereas nvcc's preprocessed output shows only one side of each `#if __CUDA_ARCH__`.
  set(launcher env "CCACHE_BASEDIR=${PROJECT_BINARY_DIR}" CCACHE_DEPEND=1
               CCACHE_COMPILERCHECK=content "${ccache}")
  set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher} PARENT_SCOPE)
  # ccache caches nothing that uses a precompiled header, nor sees the flags in these variables.
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON PARENT_SCOPE)
  if("$ENV{NVCC_PREPEND_FLAGS}$ENV{NVCC_APPEND_FLAGS}" STREQUAL "")
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${launcher} PARENT_SCOPE)
  endif()
endfunction()
