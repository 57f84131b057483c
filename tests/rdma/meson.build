# The RDMA transports, on the kernel's Soft-RoCE in an emulated machine.

run_job = files('run_job')

# What each job of run_job needs built.
rdma_jobs = {'protocol': protocol_tests}
if is_variable('mpi_programs')
  rdma_jobs += {'clients': [weft_run, libucs, libuct, libucm, symmetric]}
  foreach name : ['point_to_point', 'wildcards', 'windows']
    rdma_jobs += {'clients': [rdma_jobs['clients'], mpi_programs[name], mpich_programs.get(name, [])]}
  endforeach
endif
rdma_jobs += {'datatype': datatype_tests, 'conformance': conformance_tests}

if not ibverbs.found()
  subdir_done()
endif

machine = find_program('../../scripts/softroce-vm')

# A run is a name, the arguments of run_job, what it needs built, and optionally a loss, settings
# and a suite. Those in `slow` are left to `scripts/test --full`.
runs = []
foreach job, needs : rdma_jobs
  foreach transport : ['rc', 'ud']
    run = {'name': job + ' on ' + transport, 'job': [job, transport], 'needs': needs}
    runs += run + {'name': run['name'] + ' with loss', 'loss': '5',
                   'suite': job == 'conformance' ? 'rdma' : 'slow'}
    if job == 'protocol' and transport == 'rc'
      runs += run + {'name': run['name'] + ' in more variants', 'suite': 'slow',
                     'env': ['WEFT_TEST_ALL_VARIANTS=1']}
    endif
    runs += run
  endforeach
  if libfabric.found()
    runs += {'name': job + ' on verbs;ofi_rxm', 'job': [job, 'ofi', 'verbs;ofi_rxm'],
             'needs': [needs, ofi_modules], 'suite': job == 'clients' ? 'slow' : 'rdma'}
  endif
endforeach
if resource_programs.length() != 0
  foreach transport : ['rc', 'ud']
    runs += {'name': 'field on ' + transport, 'job': ['field', transport], 'suite': 'slow',
             'needs': [field_tests, resource_programs]}
  endforeach
endif
runs += {'name': 'cases of RDMA alone', 'job': ['own'], 'needs': protocol_tests}

foreach way : sodium.found() ? team_ways : []
  runs += {'name': '3 @0@ on rc'.format(way), 'job': ['team', 'rc', way], 'suite': 'team',
           'needs': [team_life, team_modules]}
endforeach

foreach run : runs
  test(run['name'], machine,
    args: ['--loss', run.get('loss', '0'), '--timeout', '1500', '--', run_job,
           meson.project_build_root(), run['job']],
    depends: [run['needs'], verbs_modules, hwloc_module, libucp],
    env: run.get('env', []),
    suite: run.get('suite', 'rdma'),
    timeout: 1560,
  )
endforeach
