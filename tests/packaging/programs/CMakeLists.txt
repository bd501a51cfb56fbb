cmake_minimum_required(VERSION 3.10)
project(consumer C)
find_package(markus 0.1 REQUIRED)

add_executable(shared silent.c)
target_link_libraries(shared markus::markus)
add_executable(archive ../../../docs/manual/example.c)
target_link_libraries(archive markus::static)
