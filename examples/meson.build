on_weft = {'include_directories': public_includes, 'link_with': [libucp, libucs]}
ucp_put = executable('ucp_put', 'ucp_put.c', kwargs: on_weft)
ucp_echo = executable('ucp_echo', 'ucp_echo.c', kwargs: on_weft)
halo = executable('halo', 'halo.c', kwargs: on_weft)
team_ring = executable('team_ring', 'team_ring.c', kwargs: on_weft)
team_table = executable('team_table', 'team_table.c', kwargs: on_weft)

subdir('transport')

# By its pkg-config name, since `mpicc` may belong to another MPI.
openmpi = dependency('ompi-c', required: get_option('tests').enabled(), include_type: 'system')
if openmpi.found()
  mpi_pingpong = executable('mpi_pingpong', 'mpi_pingpong.c', dependencies: openmpi)

  # Open MPI's OpenSHMEM has no pkg-config file of its own.
  oshmem_library = meson.get_compiler('c').find_library('oshmem',
    dirs: openmpi.get_variable('libdir'),
    required: get_option('tests').enabled(),
  )
  openshmem = [openmpi, oshmem_library]
  if oshmem_library.found()
    shmem_counter = executable('shmem_counter', 'shmem_counter.c', dependencies: openshmem)
  endif
endif
