# Builds the libraries that setup.py asks for. They need torch's stable-ABI headers, not Python's.
cmake_minimum_required(VERSION 3.25)
project(engage_ops LANGUAGES CXX)

set(TORCH_ROOT "" CACHE PATH "The folder of the installed torch package")
option(ENGAGE_CUDA "Build the CUDA library" OFF)

include(common.cmake)

add_library(cpu_ops OBJECT ${ENGAGE_OPS_SOURCES})
target_link_libraries(cpu_ops PRIVATE engage_common)

# One library per instruction set; Python loads the one that torch itself chose for this processor.
function(add_cpu_library name)
  add_library(${name} MODULE ${ENGAGE_CPU_SOURCES})
  target_link_libraries(${name} PRIVATE cpu_ops engage_common)
  target_compile_options(${name} PRIVATE ${ARGN})
endfunction()

add_cpu_library(_cpu_portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  add_cpu_library(_cpu_avx2 -march=x86-64-v3)
  add_cpu_library(_cpu_avx512 -march=x86-64-v4 -Wno-uninitialized -Wno-maybe-uninitialized) # GCC warns of its own intrinsics
endif()

if(ENGAGE_CUDA)
  # sm_80 code also runs on sm_86 and sm_89; newer GPUs compile the PTX of sm_90 at first use.
  if(NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  add_library(_cuda MODULE ${ENGAGE_OPS_SOURCES} ${ENGAGE_CUDA_SOURCES})
  target_link_libraries(_cuda PRIVATE engage_common)
  target_compile_definitions(_cuda PRIVATE USE_CUDA)
  # The static CUDA runtime stays private, apart from torch's own copy.
  target_link_options(_cuda PRIVATE LINKER:--exclude-libs,ALL)
endif()
