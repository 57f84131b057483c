test('two hosts, the client/server example', find_program('echo_test'),
  args: [weft_run, ucp_echo],
  depends: [libucp, libucs, libuct, libucm, libucc],
  suite: 'hosts',
)

foreach layout : ['link_local_first', 'link_local_only', 'service_address_first',
                  'shared_address_first', 'many_addresses', 'silent_address_first', 'alias',
                  'on_loopback', 'tentative_ipv6']
  test('two hosts, addresses ' + layout, find_program('addresses_test'),
    args: [layout, weft_run, ucp_echo],
    depends: [libucp, libucs, libuct, libucm, libucc],
    suite: 'hosts',
    timeout: 60,
  )
endforeach

test('two hosts, adapters and striped puts and gets', find_program('two_hosts'),
  args: [protocol_tests, '[rails_between_hosts]'],
  depends: hwloc_module,
  suite: 'hosts',
  timeout: 60,
)
if libfabric.found()
  test('two hosts, striped puts and gets on libfabric', find_program('two_hosts'),
    args: [protocol_tests, '[domains_between_hosts]'],
    depends: [hwloc_module, ofi_modules],
    suite: ['hosts', 'slow'],
    timeout: 60,
  )
endif

foreach way : ['dropped', 'refused', 'both_translated', 'forwarder', 'no_route', 'open']
  test('three hosts, a translated listener, ' + way, find_program('translation_test'),
    args: [way, weft_run, ucp_echo],
    depends: [libucp, libucs, libuct, libucm, libucc],
    suite: 'hosts',
  )
endforeach

# Jobs with the programs of tests/clients.
if not is_variable('mpi_programs')
  subdir_done()
endif

host_jobs = [
  ['both rails', 'rails', mpi_programs['point_to_point']],
  ['one rail', 'one_rail', mpi_programs['point_to_point']],
  ['collectives', 'lanes', mpi_programs['collectives']],
  ['a chosen device', 'chosen_device', mpi_programs['collectives']],
  ['the settings of weft_run --env', 'from_shell', mpi_programs['all_to_all']],
  ['IPv6', 'ipv6', mpi_programs['wildcards']],
  ['interfaces that lead nowhere', 'dead_ends', mpi_programs['collectives']],
  ['an unreachable host', 'unreachable', mpi_programs['collectives']],
  ['OpenSHMEM', 'lanes', symmetric, ['oshrun', 'network']],
]
if mpich.found()
  host_jobs += [['windows on MPICH', 'lanes', mpich_programs['windows'], 'mpiexec.mpich']]
endif

hosts_test = find_program('hosts_test')
foreach job : host_jobs
  test('two hosts, ' + job[0], hosts_test,
    args: [job[1], weft_run, job[2], job.get(3, [])],
    kwargs: client_test + {'suite': 'hosts'},
  )
endforeach

failover_jobs = {
  'each link in turn': ['turns'],
  'a target that computes': ['passive_target'],
  'resets of the only link': ['one_link'],
  'a rail that comes up late': ['late_rail'],
  'the only link comes up late': ['late_link'],
  '6 random moments': ['moments', '1', '2'],
  '201 random moments': ['moments', '3', '69'],
}
foreach name, job : failover_jobs
  test('two hosts, failover: ' + name, find_program('failover_test'),
    args: [job[0], weft_run, until_stopped, job.get(1, []), job.get(2, [])],
    kwargs: client_test + {'timeout': 900,
                           'suite': name.startswith('201') ? ['hosts', 'slow'] : 'hosts'},
  )
endforeach

three_host_jobs = [[2, 'node', 'mixed'], [3, 'node', 'mixed'], [5, 'node', 'mixed'], [8, 'slot', 'mixed'],
                   [16, 'node', 'mixed'], [16, 'slot', 'mixed'], [5, 'slot', 'threads'],
                   [5, 'node', 'communicators'], [4, 'node', 'huge']]
foreach job : open_mpi_modules.length() != 0 ? three_host_jobs : []
  test('three hosts, @2@ collectives of @0@ ranks by @1@'.format(job[0], job[1], job[2]),
    find_program('collectives_test'),
    args: [weft_run, mpirun.full_path(), job[0].to_string(), job[1], random_collectives, job[2]],
    kwargs: client_test + {'timeout': 300,
                           'suite': job[0] in [5, 8] and job[2] == 'mixed' ? 'hosts' : ['hosts', 'slow']},
  )
endforeach
