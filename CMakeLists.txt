cmake_minimum_required(VERSION 3.20)
project(ganglion VERSION 0.1.0 DESCRIPTION "A GAN trainer for clusters" LANGUAGES C)

option(GANGLION_WERROR "Treat compiler warnings as errors" OFF)
option(GANGLION_TESTS "Build the unit tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

# What every C target of the project compiles with.
add_library(ganglion_settings INTERFACE)
target_include_directories(ganglion_settings INTERFACE src .)
target_compile_definitions(ganglion_settings INTERFACE _GNU_SOURCE GN_VERSION="${PROJECT_VERSION}")
set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
    -Wno-missing-field-initializers $<$<BOOL:${GANGLION_WERROR}>:-Werror>)
target_compile_options(ganglion_settings INTERFACE "$<$<COMPILE_LANGUAGE:C>:${warnings}>")

# Everything but main(), so that the tests link what users run.
file(GLOB sources CONFIGURE_DEPENDS src/*/*.c data-tools/*.c)
list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/src/cli/main.c)
add_library(ganglion_core STATIC ${sources})
target_link_libraries(ganglion_core PUBLIC ganglion_settings ganglion_dependencies)
include(cmake/CpuKernels.cmake)
foreach(file page.css page.js report.html comparison.html)
    string(MAKE_C_IDENTIFIER gn_${file} name)
    embed_text(ganglion_core ${name} ${PROJECT_SOURCE_DIR}/src/rundir/${file})
endforeach()

add_subdirectory(cuda)

add_executable(ganglion src/cli/main.c)
target_link_libraries(ganglion PRIVATE ganglion_core)

enable_testing()
add_subdirectory(tests)
include(cmake/Library.cmake)
include(cmake/Install.cmake)
