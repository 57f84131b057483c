# Teams, through their C API. See ../rdma for RC.

exercises = static_library('team_exercises', 'exercises.cpp', include_directories: includes,
  link_with: trials, override_options: test_options)

team_life = executable('team_life', 'life.cpp',
  include_directories: includes,
  link_with: [exercises, libucp, libucs],
  override_options: test_options,
)
life_job = files('life_job')
team_needs = [team_modules, ofi_modules, hwloc_module]
team_ways = pmix.found() ? ['listed', 'launched'] : ['listed']

if not pmix.found()
  test('launched teams', skip, args: 'built without PMIx', suite: 'team')
endif
if not sodium.found()
  test('teams', skip, args: 'built without libsodium', suite: 'team')
  subdir_done()
endif

team_test = {'suite': 'team', 'depends': team_needs, 'is_parallel': false, 'timeout': 450}

foreach transport : ['shm', 'tcp'] + (libfabric.found() ? ['ofi'] : [])
  foreach way : team_ways
    foreach size : ['1', '2', '5', '16']
      test('@0@ @1@ on @2@'.format(size, way, transport), isolated,
        args: [life_job, team_life, way, size, transport],
        kwargs: team_test + {'suite': transport == 'ofi' and size != '2' ? ['team', 'slow'] : 'team'})
    endforeach
  endforeach
endforeach

team_api_tests = executable('team_api_tests',
  'collectives_test.cpp', 'forming_test.cpp', 'membership_test.cpp', 'operations_test.cpp',
  cpp_args: '-DWEFT_HAS_OFI=@0@'.format(libfabric.found().to_int()),
  link_with: [exercises, protocol_support, libucp, libucs],
  dependencies: [catch_dep, threads],
  override_options: test_options,
)
test('team_api', isolated, args: team_api_tests, kwargs: team_test)

if ibverbs.found()
  test('a removal on rc', find_program('../../scripts/softroce-vm'),
    args: ['--timeout', '400', '--', team_api_tests, '[rc]'],
    env: {'WEFT_RC_TIMEOUT': '8ms'},
    kwargs: team_test + {'suite': ['team', 'slow'], 'depends': [team_needs, verbs_modules]},
  )
endif

if pmix.found()
  test('the examples of teams', isolated, args: [files('examples_job'), team_ring, team_table],
    protocol: 'tap', kwargs: team_test)
endif
