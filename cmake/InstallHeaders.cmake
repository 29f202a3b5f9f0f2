# Run by `cmake --install`. Copies model.h, and each header that it reaches, from SOURCES to
# include/ganglion. Their includes gain that prefix, so that no folder of ours shadows a user's.
set(headers cli/model.h)
set(done "")
while(headers)
    list(POP_FRONT headers header)
    list(APPEND done ${header})
    file(READ "${SOURCES}/${header}" text)
    string(REGEX MATCHALL "#include \"[^\"]+" found "${text}")
    list(TRANSFORM found REPLACE "#include \"" "")
    list(APPEND headers ${found})
    list(REMOVE_ITEM headers ${done})

    string(REPLACE "#include \"" "#include \"ganglion/" text "${text}")
    string(REPLACE cli/model.h model.h header ${header})
    set(path "${CMAKE_INSTALL_PREFIX}/include/ganglion/${header}")
    file(WRITE "$ENV{DESTDIR}${path}" "${text}")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${path}")
endwhile()
