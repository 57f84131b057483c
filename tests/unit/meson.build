unit_sources = files(
  'burst_test.cpp',
  'config_source_test.cpp',
  'config_syntax_test.cpp',
  'config_table_test.cpp',
  'containers_test.cpp',
  'fabric_test.cpp',
  'format_test.cpp',
  'link_test.cpp',
  'log_test.cpp',
  'random_test.cpp',
  'registration_cache_test.cpp',
)
if hwloc.found()
  unit_sources += files('topology_test.cpp')
else
  test('topology', skip, args: 'built without hwloc', suite: 'unit')
endif

unit_tests = executable('unit_tests', unit_sources,
  dependencies: [catch_dep, transports_dep],
  override_options: test_options,
)
test('unit', unit_tests, suite: 'unit', depends: hwloc_module)
test('layering', find_program('layering_test'), args: meson.project_source_root(), suite: 'unit')
