benchmarks = {}
foreach name : ['burst_delay', 'flatness', 'footprint', 'halo_ucp', 'message_cost', 'sgl_speed',
                'tag_speed', 'team_speed', 'ucp_cases']
  benchmarks += {name: executable(name, name + '.c',
    include_directories: public_includes,
    link_with: [libucp, libucs],
    # So that the loader's path chooses the library, and the same program can run on UCX.
    link_args: '-Wl,--enable-new-dtags',
  )}
endforeach

executable('bare_loop', 'bare_loop.c')

if openmpi.found()
  foreach name : ['halo_mpi', 'mpi_cases', 'pattern_cases']
    executable(name, name + '.c', dependencies: openmpi)
  endforeach
  if oshmem_library.found()
    executable('team_speed_shmem', 'team_speed_shmem.c', dependencies: openshmem)
  endif
endif
