install_folders = [get_option('prefix') / get_option('bindir'), get_option('prefix') / private_libdir]

# A sanitized library cannot be preloaded into a plain shell.
stub_library = shared_module('stub', 'stub_library.c', override_options: ['b_sanitize=none'])
test('weft_run', find_program('weft_run_test'),
  args: [weft_run, stub_library, install_folders],
  protocol: 'tap',
  suite: 'tools',
)

# Installing first builds whatever is still missing.
test('install', find_program('install_test'),
  args: [meson.project_build_root(), install_folders],
  depends: [weft_run, libucp, libucs, libuct, libucm, libucc],
  protocol: 'tap',
  suite: 'tools',
  is_parallel: false,
  timeout: 900,
)

test('weft_info', find_program('weft_info_test'),
  args: [weft_info, stand_in_driver, libfabric.found() ? 'libfabric' : [], has_cuda ? 'CUDA' : [],
         hwloc.found() ? 'hwloc' : []],
  depends: [hwloc_module, ofi_modules],
  protocol: 'tap',
  suite: 'tools',
)

test('site settings', find_program('site_settings_test'), args: weft_info, protocol: 'tap',
  suite: 'tools')

test('settings page', find_program('../../scripts/settings-page'), args: ['--check', weft_info],
  suite: 'tools')

test('profile', find_program('profile_test'),
  args: [halo, weft_info],
  protocol: 'tap',
  suite: 'tools',
)

test('weft_perftest', isolated,
  args: [files('weft_perftest_test'), weft_perftest, stand_in_driver, has_cuda ? 'CUDA' : []],
  depends: hwloc_module,
  protocol: 'tap',
  suite: 'tools',
  is_parallel: false,
  timeout: 300,
)

test('report', isolated,
  args: [files('report_test'), meson.project_build_root(), has_cuda ? 'CUDA' : []],
  depends: [weft_info, weft_perftest, stand_in_driver, hwloc_module],
  protocol: 'tap',
  suite: 'tools',
  is_parallel: false,
  timeout: 600,
)
