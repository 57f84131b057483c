benchmarks = {}
foreach name : ['burst_delay', 'flatness', 'footprint', 'halo_ucp', 'tag_speed', 'team_speed']
  benchmarks += {name: executable(name, name + '.c',
    include_directories: public_includes,
    link_with: [libucp, libucs],
    # So that the loader's path chooses the library, and the same program can run on UCX.
    link_args: '-Wl,--enable-new-dtags',
  )}
endforeach

if openmpi.found()
  executable('halo_mpi', 'halo_mpi.c', dependencies: openmpi)
  if oshmem_library.found()
    executable('team_speed_shmem', 'team_speed_shmem.c', dependencies: openshmem)
  endif
endif
