# find_package(ganglion) gives the targets ganglion::ganglion and ganglion::model.
include(${CMAKE_CURRENT_LIST_DIR}/ganglion-targets.cmake)

# ganglion_add_trainer(NAME SOURCE...): a program whose main() calls gn_main.
function(ganglion_add_trainer name)
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE ganglion::model)
endfunction()
