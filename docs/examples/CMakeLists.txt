# cmake -S docs/examples -B examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples
cmake_minimum_required(VERSION 3.20)
project(ganglion_examples LANGUAGES C)

find_package(ganglion REQUIRED)

add_executable(draw draw.c)
target_link_libraries(draw PRIVATE ganglion::ganglion)

ganglion_add_trainer(dcgan dcgan.c)
