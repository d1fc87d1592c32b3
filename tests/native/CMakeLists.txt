# Native code that only the tests need. tests/native_build.py runs this.
cmake_minimum_required(VERSION 3.25)
project(engage_ops_tests LANGUAGES CXX)
include(../../csrc/common.cmake)

set(SANITIZE "" CACHE STRING "The value of -fsanitize")
set(CPU_FLAGS "" CACHE STRING "The instruction set of the CPU kernels")

function(add_kernels name)
  add_library(${name} MODULE ${ENGAGE_OPS_SOURCES} ${ARGN})
  target_link_libraries(${name} PRIVATE engage_common)
  target_compile_definitions(${name} PRIVATE ENGAGE_NAMESPACE=engage_${name})
  target_compile_options(${name} PRIVATE -O1)
  if(SANITIZE)
    target_compile_options(${name} PRIVATE -g1 -fsanitize=${SANITIZE})
    target_link_options(${name} PRIVATE -fsanitize=${SANITIZE})
  endif()
endfunction()

set_source_files_properties(${ENGAGE_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
add_kernels(host_threads ${ENGAGE_CUDA_SOURCES})
target_include_directories(host_threads BEFORE PRIVATE .)
# A misaligned access faults on a GPU, so it must not pass here.
target_compile_options(host_threads PRIVATE -fno-strict-aliasing -fsanitize=alignment,bounds
  -fsanitize-undefined-trap-on-error)

add_kernels(sanitized_cpu ${ENGAGE_CPU_SOURCES})
target_compile_options(sanitized_cpu PRIVATE ${CPU_FLAGS})

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(core_bindings core_bindings.cpp)
target_include_directories(core_bindings PRIVATE ../../csrc)
