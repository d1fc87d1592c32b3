# Native code that only the tests need. tests/native_build.py runs this.
cmake_minimum_required(VERSION 3.25)
project(engage_ops_tests LANGUAGES CXX)
include(../../csrc/common.cmake)

set(SANITIZE "" CACHE STRING "The value of -fsanitize for the host-thread kernels")

set_source_files_properties(${ENGAGE_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
add_library(host_threads MODULE ${ENGAGE_OPS_SOURCES} ${ENGAGE_CUDA_SOURCES})
target_include_directories(host_threads BEFORE PRIVATE .)
target_link_libraries(host_threads PRIVATE engage_common)
target_compile_definitions(host_threads PRIVATE ENGAGE_NAMESPACE=engage_host_threads)
# A misaligned access faults on a GPU, so it must not pass here.
target_compile_options(host_threads PRIVATE -O1 -fno-strict-aliasing -fsanitize=alignment,bounds
  -fsanitize-undefined-trap-on-error)
if(SANITIZE)
  target_compile_options(host_threads PRIVATE -g1 -fsanitize=${SANITIZE})
  target_link_options(host_threads PRIVATE -fsanitize=${SANITIZE})
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(core_bindings core_bindings.cpp)
target_include_directories(core_bindings PRIVATE ../../csrc)
