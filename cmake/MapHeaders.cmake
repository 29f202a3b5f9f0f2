# Puts the headers of a map's source into a target, for NVRTC: see cuda/compiler.h.
function(embed_map_headers target)
    set(root ${PROJECT_SOURCE_DIR})
    file(GLOB own CONFIGURE_DEPENDS ${root}/cuda/kernels/*.cuh ${root}/cuda/kernels/*.h
        ${root}/cuda/plan/*.h ${root}/src/compile/*.h ${root}/src/graph/*.h ${root}/src/base/philox.h)
    find_path(HALF_INCLUDE_DIR cuda_fp16.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} REQUIRED)
    file(GLOB halves ${HALF_INCLUDE_DIR}/cuda_[bf][fp]16.h*)
    foreach(name cuda_runtime.h cuda_runtime_api.h math.h stdbool.h stddef.h stdint.h string.h
        vector_functions.h vector_types.h)
        string(APPEND names "\"${name}\", ")
        string(APPEND texts "\"\", ")
    endforeach()
    foreach(file ${own} ${halves})
        file(RELATIVE_PATH name ${root} ${file})
        string(REGEX REPLACE "^src/" "" name ${name})
        if(file IN_LIST halves)
            get_filename_component(name ${file} NAME)
        endif()
        string(MAKE_C_IDENTIFIER "text_${name}" symbol)
        string(APPEND files "__asm__(\".pushsection .rodata; ${symbol}: .incbin \\\"${file}\\\"; "
            ".byte 0; .popsection\");\nextern const char ${symbol}[];\n")
        string(APPEND names "\"${name}\", ")
        string(APPEND texts "${symbol}, ")
    endforeach()
    set(source ${CMAKE_CURRENT_BINARY_DIR}/map_headers.c)
    file(CONFIGURE OUTPUT ${source} @ONLY CONTENT "${files}
const char *const gn_map_header_names[] = {${names}0};
const char *const gn_map_header_texts[] = {${texts}0};\n")
    set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${own};${halves}")
    target_sources(${target} PRIVATE ${source})
endfunction()
