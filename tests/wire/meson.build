test('wire', executable('wire_tests', 'wire_test.cpp', dependencies: suite_dep), suite: 'core', kwargs: patient)

# The system's Python is the one that has cbor2.
test(
  'wire_cbor2',
  find_program('env'),
  args: ['/usr/bin/python3', '-B', files('cbor2_test.py'), executable('wire_echo', 'echo.cpp', dependencies: coppice_separate_dep)],
  suite: 'programs',
  kwargs: patient,
)

# Only so that clang-tidy sees it.
static_library('wire_fuzz', 'fuzz.cpp', dependencies: coppice_separate_dep, build_by_default: false)
