python = find_program('python3')
sanitizer = get_option('b_sanitize')

doctest_dep = declare_dependency(
  dependencies: [coppice_dep, dependency('doctest', include_type: 'system')],
  include_directories: include_directories('.'),
  compile_args: [
    '-DCOPPICE_TESTS_ARE_SANITIZED=@0@'.format(sanitizer != 'none'),
    has_exceptions ? [] : '-DDOCTEST_CONFIG_NO_EXCEPTIONS_BUT_WITH_ALL_ASSERTS',
  ],
)
test_main = static_library('main', 'main.cpp', dependencies: doctest_dep)
suite_dep = declare_dependency(dependencies: doctest_dep, link_with: test_main)

unit_sources = []
foreach name : [
  'arguments', 'backoff', 'backpressure', 'contract', 'coroutine', 'delivery', 'event_loop',
  'exception', 'log_observer', 'notice', 'pool', 'scale', 'simulation', 'structures', 'supervision',
  'worker_pool',
]
  unit_sources += 'unit' / name + '_test.cpp'
endforeach
test('unit', executable('unit_tests', unit_sources, dependencies: suite_dep), timeout: 300)

broker_sources = ['broker/dead_letter_test.cpp', 'broker/shovel_test.cpp', 'otp/analysis_test.cpp']
test('broker', executable('broker_tests', broker_sources, dependencies: suite_dep), timeout: 300)

# ThreadSanitizer has an operator new of its own.
if sanitizer != 'thread'
  memory_sources = ['memory/failure_test.cpp', 'memory/heap.cpp', 'memory/memory_test.cpp']
  test('memory', executable('memory_tests', memory_sources, dependencies: suite_dep), timeout: 300)
endif

plugin_code = static_library(
  'plugin', 'plugin/plugin.cpp', dependencies: coppice_dep, gnu_symbol_visibility: 'inlineshidden',
)
loaded = shared_module('loaded', link_whole: plugin_code)
test(
  'plugin',
  executable(
    'plugin_tests',
    'plugin/plugin_test.cpp',
    cpp_args: '-DCOPPICE_LOADED_PLUGIN="@0@"'.format(loaded.full_path()),
    link_with: shared_library('linked', link_whole: plugin_code),
    dependencies: [suite_dep, dependency('dl')],
  ),
  depends: loaded,
)

programs = examples + {
  'otp_replay': executable('otp_replay', 'otp/otp_replay.cpp', dependencies: coppice_dep),
  'show_tree': executable('show_tree', 'programs/show_tree.cpp', dependencies: coppice_dep),
}
foreach name, program : programs
  script = name == 'file_shovel' ? [files('programs/file_shovel_test.py')] : [files('programs/examples_test.py'), name]
  test(name, python, args: [script, program], timeout: 300)
endforeach

if has_exceptions
  soak = executable('soak', 'soak/soak.cpp', dependencies: coppice_dep)
  foreach threads : ['2', '8']
    test('soak_' + threads, soak, args: ['--seconds', '5', '--threads', threads], timeout: 120)
  endforeach
endif
