# A script: writes OUTPUT, a C file that defines gn_module_interface from VERSION and the HEADERS.
foreach(header ${HEADERS})
    file(SHA256 ${header} hash)
    string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 12 hash)
file(WRITE ${OUTPUT} "const char gn_module_interface[] = \"${VERSION}+${hash}\";\n")
