if has_exceptions
  bench = executable('bench', 'bench.cpp', 'lifecycle.cpp', 'messaging.cpp', dependencies: coppice_dep)
endif
