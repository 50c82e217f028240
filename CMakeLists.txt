# For FetchContent and add_subdirectory. Meson builds the tests, and installs.
cmake_minimum_required(VERSION 3.14)
project(coppice LANGUAGES CXX)
find_package(Threads REQUIRED)
add_library(coppice INTERFACE)
add_library(coppice::coppice ALIAS coppice)
target_include_directories(coppice INTERFACE include)
target_compile_features(coppice INTERFACE cxx_std_20)
target_link_libraries(coppice INTERFACE Threads::Threads)
