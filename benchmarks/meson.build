if has_exceptions
  bench_sources = ['bench.cpp', 'flow.cpp', 'lifecycle.cpp', 'messaging.cpp', 'storms.cpp']
  programs += {'bench': executable('bench', bench_sources, dependencies: coppice_separate_dep)}
endif

# Only so that clang-tidy sees them.
foreach name : ['growth', 'ping_pong']
  executable(
    name,
    'compile' / name + '.cpp',
    cpp_args: ['-DMESSAGES=3', '-DCHILDREN=3'],
    dependencies: coppice_separate_dep,
    build_by_default: false,
  )
endforeach
