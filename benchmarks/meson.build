if has_exceptions
  bench_sources = ['bench.cpp', 'flow.cpp', 'lifecycle.cpp', 'messaging.cpp', 'storms.cpp']
  executable('bench', bench_sources, dependencies: coppice_dep, override_options: ['unity=off'])
  executable('ping_pong', 'compile/ping_pong.cpp', dependencies: coppice_dep)
  executable('growth', 'compile/growth.cpp', cpp_args: ['-DMESSAGES=3', '-DCHILDREN=3'], dependencies: coppice_dep)
endif
