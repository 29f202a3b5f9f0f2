# Compiles a text file into a target, as `const char NAME[]`.
function(embed_text target name file)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} hex HEX)
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${hex}")
    set(source ${PROJECT_BINARY_DIR}/embedded/${name}.c)
    file(CONFIGURE OUTPUT ${source} CONTENT "const char ${name}[] = {${characters}0};\n" @ONLY)
    target_sources(${target} PRIVATE ${source})
endfunction()
