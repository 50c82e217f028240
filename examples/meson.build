programs = {
  'poll_loop': 'poll_loop.cpp',
  'restart_storm': 'restart_storm.cpp',
  'seed_sweep': 'seed_sweep.cpp',
  'worker_pool': 'worker_pool.cpp',
}
if has_exceptions
  programs += {'quick_start': 'quick_start.cpp'}
  if host_machine.system() == 'linux'
    programs += {'kv_service': 'kv/kv_service.cpp'}
  endif
endif

examples = {}
foreach name, source : programs
  examples += {name: executable(name, source, dependencies: coppice_dep)}
endforeach
