doctest_dep = declare_dependency(
  dependencies: [coppice_dep, dependency('doctest', include_type: 'system')],
  include_directories: include_directories('.'),
  compile_args: has_exceptions ? [] : ['-DDOCTEST_CONFIG_NO_EXCEPTIONS_BUT_WITH_ALL_ASSERTS'],
)
test_main = static_library('main', 'main.cpp', dependencies: doctest_dep)

unit_sources = []
foreach name : [
  'arguments', 'backoff', 'backpressure', 'contract', 'coroutine', 'delivery', 'event_loop',
  'exception', 'log_observer', 'notice', 'pool', 'simulation', 'structures', 'supervision',
]
  unit_sources += 'unit' / name + '_test.cpp'
endforeach
test(
  'unit',
  executable('unit_tests', unit_sources, dependencies: doctest_dep, link_with: test_main),
  timeout: 300,
)

otp_replay = executable('otp_replay', 'otp/otp_replay.cpp', dependencies: coppice_dep)
test('otp_replay', otp_replay, args: files('otp/scenarios.txt'), timeout: 300)
