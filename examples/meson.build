# By its pkg-config name, since `mpicc` may belong to another MPI.
openmpi = dependency('ompi-c', required: get_option('tests').enabled(), include_type: 'system')
if openmpi.found()
  mpi_pingpong = executable('mpi_pingpong', 'mpi_pingpong.c', dependencies: openmpi)
endif
