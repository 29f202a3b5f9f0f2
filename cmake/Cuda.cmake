# Finds the CUDA Toolkit, cuDNN and NCCL. A part that the user names is taken from there or not at
# all. The result is the CUDA language, the target cuda_includes and nvidia_run_path, or else
# `missing`.

# The folder that the first of these CMake or environment variables names, and that variable.
function(named_folder)
    set(root "" PARENT_SCOPE)
    foreach(variable ${ARGN})
        set(folder "${${variable}}")
        if(NOT folder)
            set(folder "$ENV{${variable}}")
        endif()
        if(folder)
            get_filename_component(folder "${folder}" ABSOLUTE BASE_DIR ${PROJECT_SOURCE_DIR})
            set(root "${folder}" PARENT_SCOPE)
            set(named_by ${variable} PARENT_SCOPE)
            return()
        endif()
    endforeach()
endfunction()

# Sets NAME_INCLUDE_DIR and NAME_LIBRARY. The rest of the arguments go to named_folder.
function(find_nvidia_library name header soname)
    string(TOLOWER ${name} word)
    named_folder(${ARGN})
    set(where HINTS ${toolkit} ${toolkit}/.. ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    if(root)
        set(where PATHS ${root} NO_DEFAULT_PATH)
        unset(${name}_INCLUDE_DIR CACHE)
        unset(${name}_LIBRARY CACHE)
    endif()
    find_path(${name}_INCLUDE_DIR ${header} ${where}
        PATH_SUFFIXES include include/${CMAKE_LIBRARY_ARCHITECTURE} ${word}/include)
    # pip's wheels have the library under its soname alone.
    find_library(${name}_LIBRARY NAMES ${soname} ${where}
        PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} ${word}/lib)
    if(root AND NOT (${name}_INCLUDE_DIR AND ${name}_LIBRARY))
        message(FATAL_ERROR "${named_by} is ${root}, which lacks include/${header} or "
            "lib/${soname}. Correct it, unset it, or give -DGANGLION_CUDA=OFF.")
    endif()
endfunction()

# Sets CMAKE_CUDA_COMPILER if there is an nvcc that works. Headers and runtime then follow from it.
function(find_nvcc)
    named_folder(CUDAToolkit_ROOT)
    if(root)
        set(nvcc ${root}/bin/nvcc)
        get_filename_component(named "${nvcc}" REALPATH)
        get_filename_component(cached "${CMAKE_CUDA_COMPILER}" REALPATH)
        if(NOT EXISTS ${nvcc})
            message(FATAL_ERROR "CUDAToolkit_ROOT is ${root}, which lacks bin/nvcc. Correct it, "
                "unset it, or give -DGANGLION_CUDA=OFF.")
        elseif(IS_ABSOLUTE "${CMAKE_CUDA_COMPILER}" AND NOT cached STREQUAL named)
            message(FATAL_ERROR "CUDAToolkit_ROOT is ${root}, but this build folder compiles with "
                "${CMAKE_CUDA_COMPILER}. Configure a new folder.")
        endif()
        set(ENV{CUDACXX} ${nvcc})
        # The nvcc of pip's wheels looks for its runtime in a lib64 that they do not have.
        if(EXISTS ${root}/lib/libcudart_static.a AND NOT EXISTS ${root}/lib64)
            set(ENV{CUDAFLAGS} "$ENV{CUDAFLAGS} -L${root}/lib")
        endif()
    endif()
    if(NOT CMAKE_CUDA_COMPILER)
        include(CheckLanguage)
        set(ENV{PATH} "$ENV{PATH}:/usr/local/cuda/bin")
        unset(CMAKE_CUDA_COMPILER CACHE)
        check_language(CUDA)
    endif()
endfunction()

find_nvcc()
if(NOT CMAKE_CUDA_COMPILER)
    set(missing "an nvcc (CUDAToolkit_ROOT) that works with this C++ compiler (CUDAHOSTCXX)")
    return()
endif()
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
set(toolkit ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT})
find_path(CUDAToolkit_LIBRARY_DIR libcudart_static.a
    HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${toolkit}/lib64 ${toolkit}/lib)

find_nvidia_library(CUDNN cudnn_graph.h libcudnn.so.9 CUDNN_ROOT)
find_nvidia_library(NCCL nccl.h libnccl.so.2 NCCL_ROOT NCCL_HOME)
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
    HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${toolkit}/include)

if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    set(missing "CUDA 12 or newer (CUDAToolkit_ROOT), as ${CMAKE_CUDA_COMPILER} is older")
elseif(NOT NVTX_INCLUDE_DIR)
    set(missing "the Toolkit's NVTX headers (conda's cuda-nvtx-dev, pip's nvidia-nvtx)")
elseif(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    set(missing "cuDNN 9 (CUDNN_ROOT)")
elseif(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
    set(missing "NCCL (NCCL_ROOT)")
endif()
if(missing)
    return()
endif()

# Any of these folders may hold another version of the others' headers, so no order of them is
# right. The compiler gets a folder of links to just the chosen files, ahead of the Toolkit's.
set(links ${CMAKE_CURRENT_BINARY_DIR}/include)
file(GLOB headers ${CUDNN_INCLUDE_DIR}/cudnn*.h)
list(APPEND headers ${NCCL_INCLUDE_DIR}/nccl.h ${NVTX_INCLUDE_DIR}/nvtx3)
string(MD5 choice "${headers}") # in the path, so that another choice compiles everything again
string(SUBSTRING ${choice} 0 8 choice)
file(MAKE_DIRECTORY ${links}-${choice})
foreach(header ${headers})
    get_filename_component(name ${header} NAME)
    file(CREATE_LINK ${header} ${links}-${choice}/${name} SYMBOLIC)
endforeach()
add_library(cuda_includes INTERFACE)
target_include_directories(cuda_includes SYSTEM INTERFACE
    ${links}-${choice} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

# CMake leaves the Toolkit's folder out of a run path, though the loader may not know it. A folder
# that holds a second copy of the other library goes last.
get_filename_component(cudnn_folder ${CUDNN_LIBRARY} DIRECTORY)
get_filename_component(nccl_folder ${NCCL_LIBRARY} DIRECTORY)
set(nvidia_run_path ${cudnn_folder} ${nccl_folder})
if(EXISTS ${cudnn_folder}/libnccl.so.2)
    list(REVERSE nvidia_run_path)
endif()
list(REMOVE_ITEM nvidia_run_path ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} "")
