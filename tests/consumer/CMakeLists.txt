cmake_minimum_required(VERSION 3.13)
project(hello C)

find_package(weft 0.1 REQUIRED)
add_executable(hello hello.c)
target_link_libraries(hello weft::weft)
