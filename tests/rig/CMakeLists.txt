# The rig: the sources of cuda/ as a module that runs on the host. It is never installed.
if(NOT GANGLION_TESTS)
    set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_FLAGS_RELEASE "")

add_library(rig_settings INTERFACE)
target_include_directories(rig_settings INTERFACE include)
target_link_libraries(rig_settings INTERFACE cuda_headers)
target_compile_options(rig_settings INTERFACE -fno-strict-aliasing -fvisibility=hidden -Wall -Wextra
    -Wno-missing-field-initializers -Wno-unknown-pragmas $<$<BOOL:${GANGLION_WERROR}>:-Werror>)

set_source_files_properties(${GANGLION_CUDA_KERNELS} PROPERTIES LANGUAGE CXX)
add_library(rig_kernels OBJECT ${GANGLION_CUDA_KERNELS})
add_dependencies(rig_kernels generated_maps)
target_link_libraries(rig_kernels PRIVATE rig_settings)
set(sanitizers -fsanitize=address,undefined)
target_compile_options(rig_kernels PRIVATE -O1 -g1 -include cuda_runtime.h ${sanitizers}
    -fno-sanitize=null,pointer-overflow,object-size,vptr -fno-sanitize-address-use-after-scope
    -fno-sanitize-recover=all)

# Inlining into hundreds of generated kernels would take most of the build's time.
list(FILTER GANGLION_CUDA_KERNELS INCLUDE REGEX "maps[0-9]+.cu$")
set_source_files_properties(${GANGLION_CUDA_KERNELS} PROPERTIES
    COMPILE_OPTIONS "-Og;-fno-inline;--param=asan-stack=0")

# An archive, so that a test can link a faulty copy of any one file ahead of it.
add_library(rig_parts STATIC convolution.cpp cublas.cpp cudnn.cpp devices.cpp driver.cpp fibers.cpp
    memory.cpp nccl.cpp ptx.cpp steps.cpp streams.cpp
    $<TARGET_OBJECTS:rig_kernels> $<TARGET_OBJECTS:cuda_host>)
target_compile_options(rig_parts PRIVATE -O2 -fopenmp-simd)
target_link_libraries(rig_parts PRIVATE rig_settings PkgConfig::MPI PkgConfig::SUPPORT)

get_filename_component(cudnn_folder ${CUDNN_LIBRARY} DIRECTORY)
set(link -shared ${sanitizers} -Wl,--no-undefined,--as-needed,--undefined=gn_cuda
    -Wl,--version-script=${PROJECT_SOURCE_DIR}/cuda/exports.map -Wl,-rpath,${cudnn_folder}
    -Wl,--wrap=gn_step_enqueue,--wrap=gn_gpu_run,--wrap=cudnnBackendSetAttribute
    -Wl,--wrap=gn_driver_load,--wrap=gn_driver_launch,--wrap=gn_cublas_symbol
    -Wl,--wrap=gn_gpu_try,--wrap=gn_step_seconds,--wrap=gn_launch_fill,--wrap=gn_launch_digest
    -Wl,--script=${CMAKE_CURRENT_SOURCE_DIR}/shared.ld
    $<TARGET_FILE:rig_parts> $<TARGET_FILE:ganglion_core> ${CUDNN_LIBRARY} ${MPI_LINK_LIBRARIES}
    ${SUPPORT_LINK_LIBRARIES} -ldl)
list(JOIN link "'\n'" link)
file(GENERATE OUTPUT link.rsp CONTENT "'${link}'\n")
add_custom_command(OUTPUT libganglion-rig.so DEPENDS rig_parts ganglion_core
    COMMAND ${CMAKE_CXX_COMPILER} -o libganglion-rig.so @link.rsp)
add_custom_target(rig ALL DEPENDS libganglion-rig.so)

# The same with the hand-written kernels optimised and not instrumented, for whole models.
file(GLOB by_hand CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cuda/kernels/*.cu)
add_library(rig_fast_kernels OBJECT ${by_hand})
target_link_libraries(rig_fast_kernels PRIVATE rig_settings)
target_compile_options(rig_fast_kernels PRIVATE -O3 -include cuda_runtime.h)
add_custom_command(OUTPUT libganglion-rig-fast.so COMMAND_EXPAND_LISTS
    DEPENDS rig_parts ganglion_core rig_fast_kernels $<TARGET_OBJECTS:rig_fast_kernels>
    COMMAND ${CMAKE_CXX_COMPILER} -o libganglion-rig-fast.so $<TARGET_OBJECTS:rig_fast_kernels>
        @link.rsp)
add_custom_target(rig_fast ALL DEPENDS libganglion-rig-fast.so)
