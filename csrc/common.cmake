# Settings for every build of these sources, the tests' included. Needs TORCH_ROOT.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_SHARED_MODULE_PREFIX "")
# Torch is imported first, so its libraries are loaded and the build's path to them is of no use.
set(CMAKE_SKIP_BUILD_RPATH ON)
# No NDEBUG: it would hide the declaration behind the device-side assertions.
set(CMAKE_CXX_FLAGS_RELEASE -O3)
set(CMAKE_CUDA_FLAGS_RELEASE -O3)

file(GLOB ENGAGE_OPS_SOURCES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/ops/*.cpp)
file(GLOB ENGAGE_CPU_SOURCES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/cpu/*.cpp)
file(GLOB ENGAGE_CUDA_SOURCES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/cuda/*.cu)

# Masks must agree between back ends, and distances between routes. Without fused multiply-add, a
# formula gives the same bits wherever it is inlined.
set(same_bits ${ENGAGE_CPU_SOURCES} ${ENGAGE_CUDA_SOURCES})
list(FILTER same_bits INCLUDE REGEX "/(augment|guided_|thresholds|sam_scores|knn)[a-z_]*\\.(cpp|cu)$")
set_source_files_properties(${same_bits} PROPERTIES COMPILE_OPTIONS
  "$<IF:$<COMPILE_LANGUAGE:CUDA>,-fmad=false,-ffp-contract=off>")

add_library(engage_common INTERFACE)
target_include_directories(engage_common INTERFACE ${CMAKE_CURRENT_LIST_DIR})
target_include_directories(engage_common SYSTEM INTERFACE ${TORCH_ROOT}/include)
target_compile_definitions(engage_common INTERFACE TORCH_TARGET_VERSION=0x020a000000000000)
target_compile_options(engage_common INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -fno-math-errno -fno-trapping-math>)
# libtorch.so brings libtorch_cuda.so where there is one, so a CPU torch can link both libraries.
target_link_directories(engage_common INTERFACE ${TORCH_ROOT}/lib)
target_link_libraries(engage_common INTERFACE -Wl,--push-state,--no-as-needed torch -Wl,--pop-state)
