# The CUDA backend: a module that the program opens with dlopen.

# How GPUs are planned for is part of the program, with or without the module.
target_sources(ganglion_core PRIVATE plan/count.c plan/emit.c plan/form.c plan/route.c plan/target.c plan/walk.c)

# Program and module share structures and the numbers of ops, so a module is refused unless it was
# compiled with the same headers.
file(GLOB shared_headers CONFIGURE_DEPENDS module.h ../src/base/*.h ../src/compile/*.h
    ../src/graph/*.h)
set(script ${PROJECT_SOURCE_DIR}/cmake/InterfaceHash.cmake)
add_custom_command(OUTPUT interface.c DEPENDS ${shared_headers} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=interface.c -DVERSION=${PROJECT_VERSION}
        "-DHEADERS=${shared_headers}" -P ${script})
add_library(module_interface OBJECT interface.c)
target_sources(ganglion_core PRIVATE $<TARGET_OBJECTS:module_interface>)

set(GANGLION_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO where it can be")
if(NOT GANGLION_CUDA)
    message(STATUS "CUDA backend: left out, as GANGLION_CUDA is off")
    return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Cuda.cmake)
if(missing AND GANGLION_CUDA STREQUAL AUTO)
    message(STATUS "CUDA backend: left out, for want of ${missing}")
    return()
elseif(missing)
    message(FATAL_ERROR "GANGLION_CUDA is on, but CMake did not find ${missing}")
endif()

set(known 80 90)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    list(PREPEND known 70)
endif()
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND known 100 120)
endif()
set(GANGLION_CUDA_ARCHITECTURES ${known} CACHE STRING "The cards to compile for, as 80;90")
list(JOIN GANGLION_CUDA_ARCHITECTURES ", sm_" cards)
message(STATUS "CUDA backend: built with CUDA ${CMAKE_CUDA_COMPILER_VERSION} for sm_${cards}")
message(STATUS "  with ${CMAKE_CUDA_COMPILER}, ${CUDNN_LIBRARY} and ${NCCL_LIBRARY}")

# The kernels use nothing newer than sm_80, so its PTX is made once and assembled for each later
# card. It is also kept, for cards that this compiler does not know.
set(later compute_80)
foreach(card ${GANGLION_CUDA_ARCHITECTURES})
    if(card LESS 80)
        list(APPEND cuda_flags -gencode=arch=compute_${card},code=sm_${card})
    else()
        string(APPEND later ,sm_${card})
    endif()
endforeach()
list(APPEND cuda_flags -gencode=arch=compute_80,code=[${later}] -Xptxas=--warn-on-spills
    $<$<BOOL:${GANGLION_TESTS}>:-Xfatbin=-compress=false> # a test reads the PTX
    -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers,-Wno-unknown-pragmas
    $<$<BOOL:${GANGLION_WERROR}>:--Werror=all-warnings>)

# The kernels of the shipped recipes' maps. The files change only when the maps do.
add_executable(generate_maps generator/main.c)
target_link_libraries(generate_maps PRIVATE ganglion_core)
set_target_properties(generate_maps PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(generated ${CMAKE_CURRENT_BINARY_DIR}/maps0.cu ${CMAKE_CURRENT_BINARY_DIR}/maps1.cu)
string(REGEX MATCH "^[0-9]+" major ${CMAKE_CUDA_COMPILER_VERSION})
find_library(NVRTC_LIBRARY NAMES libnvrtc.so.${major} HINTS ${CUDAToolkit_LIBRARY_DIR})
set(listing ${PROJECT_BINARY_DIR}/ganglion-cuda-maps.txt) # for `plan`
add_custom_command(OUTPUT maps.stamp BYPRODUCTS ${generated} ${listing} DEPENDS generate_maps
    COMMAND generate_maps ${listing} ${NVRTC_LIBRARY} ${generated}
    COMMAND ${CMAKE_COMMAND} -E touch maps.stamp)
add_custom_target(generated_maps DEPENDS maps.stamp)

add_library(cuda_headers INTERFACE)
target_link_libraries(cuda_headers INTERFACE cuda_includes ganglion_settings)

add_library(cuda_host OBJECT choice.c conv.c cudnn.c executable.c nccl.c gpu.c map.c matmul.c
    module.c ops.c staging.c compiler.c cublas.c derived.c driver.c digests.c separable.c timing.c
    trial.c variants.c)
set_source_files_properties(cublas.c PROPERTIES
    COMPILE_DEFINITIONS GN_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
set_source_files_properties(compiler.c PROPERTIES
    COMPILE_DEFINITIONS GN_NVRTC_LIBRARY="${NVRTC_LIBRARY}")
include(${PROJECT_SOURCE_DIR}/cmake/MapHeaders.cmake)
embed_map_headers(cuda_host)
target_link_libraries(cuda_host PUBLIC cuda_headers ${CMAKE_DL_LIBS})

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
add_library(ganglion_cuda MODULE ${kernels} ${generated})
add_dependencies(ganglion_cuda generated_maps)
set_target_properties(ganglion_cuda PROPERTIES OUTPUT_NAME ganglion-cuda CUDA_STANDARD 17
    BUILD_RPATH "${nvidia_run_path}" INSTALL_RPATH "${nvidia_run_path}")
target_compile_options(ganglion_cuda PRIVATE ${cuda_flags})
target_link_options(ganglion_cuda PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined,--as-needed)
target_link_libraries(ganglion_cuda PRIVATE cuda_host ganglion_core ${CUDNN_LIBRARY} ${NCCL_LIBRARY})

# For the rig in tests/.
set(GANGLION_CUDA_KERNELS ${kernels} ${generated} PARENT_SCOPE)
