# Defines coppice::separate from _coppice_core. The core is compiled by the project that uses it, so
# that it gets that project's flags, and only if something links to it.
add_library(coppice_separate STATIC EXCLUDE_FROM_ALL "${_coppice_core}")
add_library(coppice::separate ALIAS coppice_separate)
set_target_properties(coppice_separate PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME separate)
target_compile_options(coppice_separate PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
target_compile_definitions(coppice_separate PUBLIC COPPICE_SEPARATE_COMPILATION)
target_link_libraries(coppice_separate PUBLIC coppice::coppice)

# This export set is never installed. It lets a library that links to coppice export itself, with
# the names that find_package(coppice) gives that library's users.
install(TARGETS coppice_separate ${_coppice_also_exported} EXPORT coppice_names
        ARCHIVE DESTINATION lib COMPONENT coppice_names EXCLUDE_FROM_ALL)
install(EXPORT coppice_names NAMESPACE coppice:: DESTINATION share/cmake/coppice
        COMPONENT coppice_names EXCLUDE_FROM_ALL)
