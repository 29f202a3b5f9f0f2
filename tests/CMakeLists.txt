add_executable(replay replay/main.c replay/taps.c)
target_link_libraries(replay PRIVATE ganglion_core)

if(TARGET ganglion_cuda AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_graph.h describes_cards REGEX DEVICEPROP_DESCRIPTOR)
    if(describes_cards)
        add_subdirectory(rig)
    else()
        message(STATUS "The rig: left out, as this cuDNN cannot plan without a card")
    endif()
endif()

if(NOT GANGLION_TESTS)
    return()
endif()

# Counts what the hot kernels execute, from their machine code.
if(TARGET ganglion_cuda)
    enable_language(CXX)
    file(GLOB sources CONFIGURE_DEPENDS bench/counts/*.cpp)
    add_executable(bench_counts ${sources}
        "$<FILTER:$<TARGET_OBJECTS:ganglion_cuda>,INCLUDE,kernels/(fi[lr]|warp_)>")
    add_dependencies(bench_counts ganglion_cuda)
    set_target_properties(bench_counts PROPERTIES CXX_STANDARD 17 LINKER_LANGUAGE CXX
        CUDA_ARCHITECTURES OFF)
    target_compile_options(bench_counts PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers)
    target_link_libraries(bench_counts PRIVATE cuda_headers $<TARGET_FILE:ganglion_core>)
endif()

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# unit/test_NAME.c is a cmocka program; the other files of unit/ serve them all.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB support CONFIGURE_DEPENDS unit/*.c)
list(REMOVE_ITEM support ${programs})
add_library(unit_support STATIC ${support})
target_link_libraries(unit_support PUBLIC ganglion_core PkgConfig::CMOCKA)

set(test_environment OMP_WAIT_POLICY=passive OMPI_MCA_pml=ob1 OMPI_MCA_btl=self
    OMPI_MCA_oob_tcp_if_include=lo)
add_custom_target(unit_tests)
foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE unit_support)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
    add_dependencies(unit_tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS unit ENVIRONMENT "${test_environment}")
endforeach()

# The tests of the whole program. The script installs pytest where it is missing.
add_test(NAME pytest COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh --ignore=tests/test_units.py)
set_tests_properties(pytest PROPERTIES RUN_SERIAL ON TIMEOUT 3600
    ENVIRONMENT GANGLION_BUILD=${PROJECT_BINARY_DIR})

add_executable(bench_loader EXCLUDE_FROM_ALL bench/loader.c)
target_link_libraries(bench_loader PRIVATE ganglion_core)

add_executable(bench_stall EXCLUDE_FROM_ALL bench/stall.c)
target_link_libraries(bench_stall PRIVATE ganglion_core)
