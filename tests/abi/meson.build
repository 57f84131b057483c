# Binary compatibility with UCX: the headers, the exported symbols and the stand-in libraries.

foreach name : ['services', 'stand_ins']
  test(name,
    executable(name, name + '.c',
      include_directories: public_includes,
      link_with: [libucp, libucs, libuct, libucm],
    ),
    # Or a UCX on the caller's library path would be tested in our place.
    env: {'LD_LIBRARY_PATH': meson.project_build_root() / 'lib'},
    suite: 'abi',
  )
endforeach

# Through env, since Meson puts the build's libraries first on that path.
test('libucp alone', find_program('env'),
  args: ['LD_LIBRARY_PATH=/usr/lib/@0@-linux-gnu'.format(host_machine.cpu_family()),
         executable('open_alone', 'open_alone.c', dependencies: dl), libucp],
  suite: 'abi',
)

abi_python = find_program('python3')
abi_env = {'PYTHONDONTWRITEBYTECODE': '1', 'LC_ALL': 'C'}
abi_include = meson.project_source_root() / 'include'
abi_cc = meson.get_compiler('c').cmd_array()

# Looked up when a test runs: the build needs neither, and a test fails if its tool is missing.
abi_clang = 'clang'
abi_readelf = 'readelf'

abi_comparer = files('compare_headers.py')
abi_standalone = files('standalone_headers.py')
abi_exports = [files('exports.py'), abi_include, abi_clang, abi_readelf]

abi_scripts = {
  'headers_match_system_ucx': [abi_comparer, 'system', abi_include, abi_clang, abi_cc],
  'headers_match_ucx_1_22': [abi_comparer, 'prefix', abi_include, abi_clang, abi_cc],
  'damaged_headers_fail': [files('damaged_headers.py'), abi_include, abi_clang, abi_cc],
  'headers_alone_c99': [abi_standalone, abi_include, 'c', 'c99', abi_cc],
  'headers_alone_cpp20': [abi_standalone, abi_include, 'c++', 'c++20', cpp.cmd_array()],
  'exports_of_stand_ins': [abi_exports, libucs, libuct, libucm, libucc],
}
abi_scripts += {'exports_of_libucp': [abi_exports, libucp]}

foreach name, args : abi_scripts
  test(name, abi_python, args: args, env: abi_env, suite: 'abi', timeout: 120)
endforeach
