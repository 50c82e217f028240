project(
  'coppice',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'warning_level=3'],
)

coppice_dep = declare_dependency(
  include_directories: include_directories('include'),
  dependencies: dependency('threads'),
)
meson.override_dependency('coppice', coppice_dep)
subdir('packaging')

if get_option('development')
  add_project_arguments('-Wshadow', '-Wconversion', language: 'cpp')
  has_exceptions = get_option('cpp_eh') != 'none'
  subdir('examples')
  subdir('benchmarks')
  subdir('tests')
endif
