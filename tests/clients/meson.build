mpirun = find_program('mpirun.openmpi', required: get_option('tests'))
if not (openmpi.found() and mpirun.found())
  subdir_done()
endif

mpi_harness = static_library('mpi_harness', 'mpi/harness.c', dependencies: openmpi)
mpi_programs = {}
foreach name : ['point_to_point', 'outstanding', 'requests', 'datatypes', 'wildcards',
                'collectives', 'threads', 'windows', 'window_edges', 'huge', 'all_to_all',
                'spawn', 'passive_target']
  mpi_programs += {name: executable(name, 'mpi' / name + '.c',
    link_with: mpi_harness,
    dependencies: [openmpi, threads],
  )}
endforeach

until_stopped = executable('until_stopped', 'mpi/until_stopped.c',
  link_with: mpi_harness,
  dependencies: openmpi,
)

# A job is a name, a number of ranks, a command, and optionally options for mpi_job and settings.
mpi_jobs = []
foreach ranks : [2, 4, 16]
  foreach name, program : mpi_programs
    if name not in ['huge', 'all_to_all', 'window_edges', 'spawn', 'passive_target']
      mpi_jobs += {'name': name, 'ranks': ranks, 'command': program}
    endif
  endforeach
  foreach gib : ['2', '4']
    mpi_jobs += {'name': 'past @0@ GiB'.format(gib), 'ranks': ranks,
                 'command': [mpi_programs['huge'], gib],
                 'suite': ranks == 2 and gib == '2' ? 'clients' : 'slow'}
  endforeach
endforeach

two_copies = {'options': ['--avoids', 'cma'], 'env': ['WEFT_TLS=posix,self']}
single_copy = {'options': ['--uses', 'cma'], 'env': ['WEFT_RNDV_SCHEME=get_zcopy']}
foreach path, settings : {'without single copy': two_copies, 'by single copy': single_copy}
  foreach name : ['point_to_point', 'outstanding', 'requests', 'datatypes']
    mpi_jobs += settings + {'name': name + ' ' + path, 'ranks': 2, 'command': mpi_programs[name]}
  endforeach
  mpi_jobs += settings + {'name': 'past 2 GiB ' + path, 'ranks': 2,
                          'command': [mpi_programs['huge'], '2'], 'suite': 'slow'}
endforeach

mpi_jobs += [
  {'name': 'inside the launcher', 'ranks': 4, 'command': mpi_programs['wildcards'],
   'options': '--inside'},
  {'name': 'clean stdout while tracing', 'ranks': 2,
   'command': [mpi_programs['point_to_point'], '131072'],
   'options': ['--min-log', '500'], 'env': ['WEFT_LOG_LEVEL=data']},
  {'name': 'spawn', 'ranks': 2, 'command': mpi_programs['spawn']},
  {'name': 'all to all', 'ranks': 128, 'command': mpi_programs['all_to_all']},
  {'name': 'the example', 'ranks': 2, 'command': mpi_pingpong, 'options': '--foreign'},
]

foreach level : ['single', 'multiple']
  mpi_jobs += {'name': 'window edges at thread level ' + level, 'ranks': 4,
               'command': [mpi_programs['window_edges'], level]}
endforeach

# The empty settings keep these off TCP, which windows within a host don't use.
foreach ranks : open_mpi_modules.length() != 0 ? [2, 4] : []
  mpi_jobs += {'name': 'passive target', 'ranks': ranks, 'command': mpi_programs['passive_target'],
               'env': []}
endforeach

random_collectives = executable('random_collectives', 'mpi/random_collectives.c',
  include_directories: public_includes,
  link_with: [mpi_harness, trials],
  dependencies: [openmpi, threads],
)
if open_mpi_modules.length() != 0
  every_kind = ['--ran', ','.join('barrier', 'broadcast', 'reduce', 'allreduce', 'reduce_scatter',
    'reduce_scatterv', 'gather', 'gatherv', 'scatter', 'scatterv', 'allgather', 'allgatherv', 'alltoall',
    'alltoallv')]
  foreach ranks : [1, 2, 3, 5, 8, 16]
    mpi_jobs += {'name': 'random collectives', 'ranks': ranks, 'command': random_collectives, 'env': [],
                 'options': ranks == 1 ? ['--over', 'self'] : every_kind}
  endforeach
  foreach job : [['threads', 3, 'clients', every_kind], ['communicators', 2, 'clients', every_kind],
                 ['communicators', 5, 'slow', every_kind], ['traffic', 4, 'clients', ['--ran', 'barrier']],
                 ['huge', 2, 'slow', ['--ran', 'alltoall']], ['huge', 3, 'slow', ['--ran', 'alltoall']]]
    mpi_jobs += {'name': 'random collectives, ' + job[0], 'ranks': job[1], 'suite': job[2],
                 'command': [random_collectives, job[0]], 'options': job[3], 'env': []}
  endforeach
endif

# Open MPI's UCX window component, which on one host serves only those who ask for it.
foreach path, env : {'': [], ' by messages': ['WEFT_TLS=posix,self'],
                     ' without a progress thread': ['WEFT_PROGRESS_THREAD=n']}
  mpi_jobs += {'name': 'all windows' + path, 'ranks': 4,
               'command': [mpi_programs['windows'], 'all'], 'env': env + ['OMPI_MCA_osc=ucx']}
endforeach

symmetric = executable('symmetric', 'shmem/symmetric.c', dependencies: openshmem)
oshrun = ['--launcher', 'oshrun']
mpi_jobs += [
  {'name': 'OpenSHMEM', 'ranks': 2, 'command': symmetric, 'options': oshrun},
  {'name': 'OpenSHMEM', 'ranks': 4, 'command': symmetric, 'options': oshrun},
  {'name': 'OpenSHMEM without single copy', 'ranks': 2, 'command': symmetric, 'options': oshrun,
   'env': ['WEFT_TLS=posix,self']},
  {'name': 'OpenSHMEM that spins', 'ranks': 2, 'options': oshrun + ['--foreign'],
   'command': executable('spin', 'shmem/spin.c', dependencies: openshmem)},
  {'name': 'the OpenSHMEM example', 'ranks': 2, 'command': shmem_counter,
   'options': oshrun + ['--foreign']},
  {'name': 'mpi4py', 'ranks': 2, 'command': ['/usr/bin/python3', files('mpi4py_check.py')]},
]

mpich = dependency('mpich', required: get_option('tests'), include_type: 'system')
mpich_programs = {}
if mpich.found()
  foreach name : ['point_to_point', 'outstanding', 'datatypes', 'wildcards', 'collectives',
                  'threads', 'windows']
    program = executable('mpich_' + name, 'mpi' / name + '.c', 'mpi/harness.c',
      dependencies: [mpich, threads],
      override_options: ['unity=off'],
      # GCC takes MPICH's MPI_STATUSES_IGNORE for an empty array.
      c_args: meson.get_compiler('c').get_supported_arguments('-Wno-stringop-overflow'),
    )
    mpich_programs += {name: program}
    mpi_jobs += {'name': name + ' on MPICH', 'ranks': name == 'windows' ? 4 : 2,
                 'command': program, 'options': ['--hydra', 'mpiexec.mpich']}
  endforeach
endif

# Each job that has no settings of its own runs over TCP too. Those with 16 ranks or more, the largest,
# and those that also run with 2 ranks are left to `scripts/test --full`.
with_two_ranks = []
foreach job : mpi_jobs
  if not job.has_key('env') or job['name'] in ['all windows', 'all windows without a progress thread']
    slow = job['ranks'] >= 16 or job['name'].startswith('past') or job['name'] in with_two_ranks
    with_two_ranks += job['ranks'] == 2 ? job['name'] : []
    mpi_jobs += job + {'name': job['name'] + ' over TCP',
                       'command': [job['command'], job['name'] == 'OpenSHMEM' ? 'network' : []],
                       'options': [job.get('options', []), '--over', 'tcp'],
                       'env': job.get('env', []) + ['WEFT_TLS=tcp'],
                       'suite': slow ? 'slow' : 'clients'}
  endif
endforeach

# The driver's own time limit comes first, and says more.
client_test = {'suite': 'clients', 'is_parallel': false, 'timeout': 150,
               'depends': [libucp, libucs, libuct, libucm, libucc, open_mpi_modules]}
mpi_job = find_program('mpi_job')
foreach job : mpi_jobs
  test('@0@, @1@ ranks'.format(job['name'], job['ranks']), mpi_job,
    args: [job.get('options', []), weft_run, job['ranks'].to_string(), job['command']],
    env: job.get('env', []),
    kwargs: client_test + {'suite': job.get('suite', 'clients')},
  )
endforeach

foreach name, client : {'openmpi': openmpi, 'mpich': mpich}
  if client.found()
    test('a broken connection on ' + name, find_program('broken_job'),
      args: [weft_run, 'mpiexec.' + name,
             executable('broken_on_' + name, 'mpi/broken_connection.c', dependencies: client)],
      kwargs: client_test,
    )
    test('a job that hangs on ' + name, isolated,
      args: [files('hang_test'), weft_run, weft_info, 'mpiexec.' + name,
             executable('mismatch_on_' + name, 'mpi/mismatch.c', dependencies: client)],
      kwargs: client_test + {'protocol': 'tap'},
    )
  endif
endforeach

if open_mpi_modules.length() != 0
  foreach name, job : {'': ['death', []], ' that has yet to be set up': ['early_death', []],
                       ' over TCP': ['early_death', ['WEFT_TLS=tcp']]}
    test('a death in a collective' + name, isolated,
      args: [files('death_job'), weft_run, random_collectives, job[0]], env: job[1], kwargs: client_test)
  endforeach
else
  test('collectives under Open MPI', skip, args: 'built without the headers of Open MPI 4.1', suite: 'clients')
endif

hpcc_job = find_program('hpcc_job')
foreach grid : [[1, 2], [2, 2], [4, 4]]
  test('hpcc, @0@ ranks'.format(grid[0] * grid[1]), hpcc_job,
    args: [weft_run, grid[0].to_string(), grid[1].to_string()],
    kwargs: client_test,
  )
endforeach

test('hpcc over TCP, 4 ranks', hpcc_job, args: [weft_run, '2', '2', '--over', 'tcp'],
  env: ['WEFT_TLS=tcp'], kwargs: client_test)

test('the UCP example', find_program('ucp_example_job'), args: [weft_run, ucp_put],
  kwargs: client_test)

# Between hosts Open MPI 4 has only its UCX component for windows.
foreach name, arguments : {'windows': ['all'], 'threaded windows': ['all', 'multiple']}
  test('two hosts, ' + name, find_program('../hosts/hosts_test'),
    args: ['lanes', weft_run, mpi_programs['windows'], mpirun.full_path(), arguments],
    kwargs: client_test + {'suite': 'hosts'},
  )
endforeach

launchers = {'open_mpi': [mpirun.full_path(), mpi_programs['all_to_all']]}
if mpich.found()
  launchers += {'hydra': ['mpiexec.mpich', mpich_programs['wildcards']]}
endif
foreach kind, arguments : launchers
  test('options of ' + kind, isolated,
    args: [files('launchers_test'), weft_run, stub_library, kind, arguments],
    protocol: 'tap',
    kwargs: client_test,
  )
endforeach

yama_source = files('../tools/yama_rank.c')
yama_ranks = [
  executable('yama_rank', yama_source, include_directories: public_includes, link_with: libucp),
  executable('yama_mpi_rank', yama_source, include_directories: public_includes,
    c_args: '-DWITH_MPI', dependencies: openmpi),
]
test('Yama', find_program('../../scripts/softroce-vm'),
  args: ['--timeout', '900', '--', files('../tools/yama_test'), weft_run, yama_ranks,
         mpi_programs['point_to_point']],
  protocol: 'tap',
  kwargs: client_test + {'suite': ['rdma', 'slow'], 'timeout': 960},
)
