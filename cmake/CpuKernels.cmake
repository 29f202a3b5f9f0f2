# src/cpu/vector/ is compiled once per instruction set; the backend picks one at run time.
set(isa_flags_baseline "")
set(isa_flags_avx2 -mavx2 -mfma -mtune=skylake)
set(isa_flags_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mtune=skylake-avx512)
set(isas baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND isas avx2 avx512)
endif()

file(GLOB vector_sources CONFIGURE_DEPENDS src/cpu/vector/*.c)
foreach(isa ${isas})
    add_library(cpu_${isa} OBJECT ${vector_sources})
    target_link_libraries(cpu_${isa} PRIVATE ganglion_settings ganglion_dependencies)
    target_compile_definitions(cpu_${isa} PRIVATE GN_ISA_${isa})
    # Short runs are faster as the loops that they are written as than as calls of memset.
    target_compile_options(cpu_${isa} PRIVATE ${isa_flags_${isa}} -ffp-contract=fast
        -fno-math-errno $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
    target_sources(ganglion_core PRIVATE $<TARGET_OBJECTS:cpu_${isa}>)
endforeach()
