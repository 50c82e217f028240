install_subdir('../include/coppice', install_dir: get_option('includedir'))

import('pkgconfig').generate(
  name: 'coppice',
  description: 'Supervised actors for C++20',
  extra_cflags: '-pthread',
  libraries: '-pthread',
  install_dir: get_option('datadir') / 'pkgconfig',
)

install_data('coppice.cpp', 'coppiceSeparate.cmake', install_dir: 'share/cmake/coppice')

# Written here, not by Meson's cmake module, so that installing needs no CMake.
foreach name : ['coppiceConfig.cmake', 'coppiceConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'INCLUDEDIR': get_option('includedir'),
      'MAJOR': meson.project_version().split('.')[0],
      'VERSION': meson.project_version(),
    },
    install_dir: 'share/cmake/coppice',
  )
endforeach
