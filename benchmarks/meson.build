if has_exceptions
  bench_sources = [
    'bench.cpp', 'cliffs.cpp', 'cores.cpp', 'flow.cpp', 'hold_ups.cpp', 'lifecycle.cpp', 'messaging.cpp', 
    'services.cpp', 'storms.cpp', 'savina/asks.cpp', 'savina/messages.cpp', 'savina/spawns.cpp',
  ]
  programs += {'bench': executable('bench', bench_sources, dependencies: coppice_separate_dep)}
endif

# Only so that clang-tidy sees them.
foreach name : ['actor', 'growth', 'ping_pong']
  static_library(
    name,
    'compile' / name + '.cpp',
    cpp_args: ['-DMESSAGES=3', '-DCHILDREN=3'],
    dependencies: coppice_separate_dep,
    build_by_default: false,
  )
endforeach
