# For FetchContent and add_subdirectory. Meson builds the tests, and installs.
cmake_minimum_required(VERSION 3.14)
project(coppice LANGUAGES CXX)
find_package(Threads REQUIRED)
add_library(coppice INTERFACE)
add_library(coppice::coppice ALIAS coppice)
target_include_directories(coppice INTERFACE include)
target_compile_features(coppice INTERFACE cxx_std_20)
target_link_libraries(coppice INTERFACE Threads::Threads)

# The same, with the core compiled once. It is built only if something links to it.
add_library(coppice_separate STATIC EXCLUDE_FROM_ALL packaging/coppice.cpp)
add_library(coppice::separate ALIAS coppice_separate)
set_target_properties(coppice_separate PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(coppice_separate PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
target_compile_definitions(coppice_separate PUBLIC COPPICE_SEPARATE_COMPILATION)
target_link_libraries(coppice_separate PUBLIC coppice)
