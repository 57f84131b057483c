# The RDMA transports, on the kernel's Soft-RoCE in an emulated machine.

run_job = files('run_job')

# What each job of run_job needs built.
rdma_jobs = {'protocol': protocol_tests}
if is_variable('mpi_programs')
  rdma_jobs += {'clients': [weft_run, libucs, libuct, libucm, libucc, symmetric]}
  foreach name : ['point_to_point', 'wildcards', 'windows']
    rdma_jobs += {'clients': [rdma_jobs['clients'], mpi_programs[name], mpich_programs.get(name, [])]}
  endforeach
endif
rdma_jobs += {'datatype': datatype_tests, 'conformance': conformance_tests}

if not ibverbs.found()
  test('rdma', skip, args: 'built without verbs', suite: 'rdma')
  subdir_done()
endif

machine = find_program('../../scripts/softroce-vm')

# A run is a name, the arguments of run_job, what it needs built, and optionally a loss, settings
# and a suite. All but the quick ones are left to `scripts/test --full`.
quick_runs = ['conformance on rc', 'two clients on rc']
runs = []
foreach transport : ['rc', 'ud']
  foreach job, needs : rdma_jobs
    run = {'name': job + ' on ' + transport, 'job': [job, transport], 'needs': needs}
    runs += run
    # On UD only the link sees loss, and ../unit tests that.
    if transport == 'rc' or job == 'protocol'
      runs += run + {'name': run['name'] + ' with loss', 'loss': '5'}
    endif
    if job == 'protocol' and transport == 'rc'
      runs += run + {'name': run['name'] + ' in more variants', 'env': ['WEFT_TEST_ALL_VARIANTS=1']}
    endif
  endforeach
  runs += {'name': 'tags on ' + transport, 'job': ['tags', transport], 'needs': protocol_tests}
  if 'clients' in rdma_jobs
    runs += {'name': 'two clients on ' + transport, 'job': ['two_clients', transport],
             'needs': rdma_jobs['clients']}
  endif
  if resource_programs.length() != 0
    runs += {'name': 'field on ' + transport, 'job': ['field', transport],
             'needs': [field_tests, resource_programs]}
  endif
endforeach
foreach job, needs : libfabric.found() ? rdma_jobs : {}
  runs += {'name': job + ' on verbs;ofi_rxm', 'job': [job, 'ofi', 'verbs;ofi_rxm'],
           'needs': [needs, ofi_modules]}
endforeach
interposed_tests = executable('interposed_tests', 'refusals_test.cpp', 'teardown_test.cpp',
  link_with: [protocol_support, libucp, libucs],
  dependencies: [catch_dep, ibverbs.partial_dependency(compile_args: true, includes: true)],
  export_dynamic: true,
  override_options: test_options,
)
recovery_tests = executable('recovery_tests', 'recovery_test.cpp', '../conformance/station.cpp',
  dependencies: [catch_dep, scripted_dep],
  override_options: test_options,
)
runs += {'name': 'cases of RDMA alone', 'job': ['own'],
         'needs': [protocol_tests, interposed_tests, recovery_tests]}

foreach way : sodium.found() ? team_ways : []
  runs += {'name': '3 @0@ on rc'.format(way), 'job': ['team', 'rc', way], 'suite': 'team',
           'needs': [team_life, team_modules]}
endforeach

failover_runs = {'each device in turn': ['turns'], 'to TCP and back': ['to_tcp'],
                 '21 random moments': ['moments', '1', '7']}
foreach name, job : is_variable('until_stopped') ? failover_runs : {}
  test('failover on rc: ' + name, machine,
    args: ['--timeout', '1200', '--', files('failover_test'), job[0], weft_run, until_stopped,
           job.get(1, []), job.get(2, [])],
    depends: [rdma_jobs['clients'], verbs_modules, hwloc_module, libucp],
    suite: ['rdma', 'slow'],
    timeout: 1260,
  )
endforeach

foreach run : runs
  test(run['name'], machine,
    args: ['--loss', run.get('loss', '0'), '--timeout', '2400', '--', run_job,
           meson.project_build_root(), run['job']],
    depends: [run['needs'], verbs_modules, hwloc_module, libucp],
    env: run.get('env', []),
    suite: [run.get('suite', 'rdma')] + (run['name'] in quick_runs ? [] : ['slow']),
    timeout: 2460,
  )
endforeach
