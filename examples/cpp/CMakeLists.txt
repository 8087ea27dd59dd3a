cmake_minimum_required(VERSION 3.20)
project(example CXX)

find_package(rudajit 0.1 REQUIRED)
add_executable(example example.cpp)
target_link_libraries(example PRIVATE rudajit::rudajit)
