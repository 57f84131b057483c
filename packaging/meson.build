# How other builds and a site's users find Weft. Every path is relative, so that an installed tree can be moved.

weft_dep = declare_dependency(link_with: [libucp, libucs], include_directories: public_includes)
meson.override_dependency('weft', weft_dep)

# Not in the library folder, which CMake searches only if it has the distribution's usual name.
cmake_folder = get_option('datadir') / 'cmake/weft'
ucx_prefix = private_libdir / 'ucx'
module_folder = get_option('datadir') / 'modulefiles/weft'

# way_to_top['lib/weft'] is '../..'.
way_to_top = {}
foreach folder : [cmake_folder, module_folder, ucx_prefix, ucx_prefix / 'bin']
  steps = []
  foreach step : folder.split('/')
    steps += '..'
  endforeach
  way_to_top += {folder: folder.startswith('/') ? get_option('prefix') : '/'.join(steps)}
endforeach

import('pkgconfig').generate(
  name: 'weft',
  description: 'A communication runtime with the UCP API',
  subdirs: 'weft',
  # The loader would otherwise find UCX's libraries, which have the same names.
  libraries: ['-L${libdir}/weft', '-Wl,-rpath,${libdir}/weft', '-lucp', '-lucs'],
  variables: {'ucx_prefix': '${libdir}/weft/ucx', 'transportdir': '${libdir}/weft/transports'},
)

foreach name : ['weft-config.cmake', 'weft-config-version.cmake']
  configure_file(input: name + '.in', output: name, install_dir: cmake_folder, configuration: {
    'version': meson.project_version(),
    'headers': way_to_top[cmake_folder] / get_option('includedir') / 'weft',
    'libraries': way_to_top[cmake_folder] / private_libdir,
  })
endforeach

# A prefix laid out as UCX's, for `./configure --with-ucx=PREFIX`.
install_symlink('include', install_dir: ucx_prefix,
  pointing_to: way_to_top[ucx_prefix] / get_option('includedir') / 'weft')
foreach name : ['libucm', 'libucp', 'libucs', 'libuct']
  foreach suffix : ['.so', '.so.0']
    install_symlink(name + suffix, install_dir: ucx_prefix / 'lib',
      pointing_to: '../..' / name + '.so.0')
  endforeach
endforeach
install_data('ucx.pc', install_dir: ucx_prefix / 'lib/pkgconfig')
install_data('ucx-config.cmake', install_dir: ucx_prefix / 'lib/cmake/ucx')
install_emptydir(private_libdir / 'transports')

if tools.allowed()
  configure_file(input: 'modulefile.in', output: meson.project_version(), install_dir: module_folder,
    configuration: {
      'version': meson.project_version(),
      'bindir': way_to_top[module_folder] / get_option('bindir'),
      'libdir': way_to_top[module_folder] / get_option('libdir'),
    },
  )
  # See tools/run/ucx_tools.hpp.
  foreach name : ['ucx_info', 'ucx_perftest']
    install_symlink(name, install_dir: ucx_prefix / 'bin',
      pointing_to: way_to_top[ucx_prefix / 'bin'] / get_option('bindir') / 'weft_run')
  endforeach
endif
