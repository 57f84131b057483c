cli11 = dependency('CLI11', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')

weft_run = executable('weft_run', 'run/main.cpp', 'run/clients.cpp', 'run/forwarding.cpp',
  'run/launch_options.cpp', 'run/libraries.cpp', 'run/shell.cpp', 'run/ucx_tools.cpp',
  include_directories: includes,
  dependencies: cli11,
  # Only the way from one to the other is used, so an installed tree can be moved.
  cpp_args: [
    '-DWEFT_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
    '-DWEFT_LIBDIR="@0@"'.format(get_option('prefix') / private_libdir),
  ],
  override_options: lightly_optimised,
  install: true,
)

weft_info = executable('weft_info', 'info/check.cpp', 'info/helper_process.cpp', 'info/main.cpp',
  'info/process.cpp', 'info/profile.cpp', 'info/report.cpp', 'info/text.cpp', 'info/trial.cpp',
  link_with: abi_library,
  dependencies: [cli11, json, ucp_dep],
  override_options: lightly_optimised,
  install: true,
)

# Relative, so that an installed tree can be moved.
to_libraries = ['$ORIGIN']
foreach folder : get_option('bindir').split('/')
  to_libraries += '..'
endforeach

# The tests of device memory call the driver through this too.
cuda_program = files('perftest/cuda.cpp')

weft_perftest = executable('weft_perftest', 'perftest/control.cpp', cuda_program,
  'perftest/group_algorithms.cpp', 'perftest/group_benchmark.cpp', 'perftest/job.cpp',
  'perftest/library_collectives.cpp', 'perftest/main.cpp', 'perftest/memory.cpp',
  'perftest/pair_benchmark.cpp', 'perftest/pair_operations.cpp', 'perftest/payload.cpp',
  'perftest/processes.cpp', 'perftest/roles.cpp', 'perftest/session.cpp', 'perftest/table.cpp',
  'perftest/target.cpp',
  include_directories: includes,
  dependencies: [cli11, json, dl],
  link_with: [libucp, libucs],
  # So that the loader's path chooses the library, and the same program can run on UCX.
  link_args: '-Wl,--enable-new-dtags',
  override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  install: true,
  install_rpath: '/'.join(to_libraries) / private_libdir,
)

install_man('run/weft_run.1', 'info/weft_info.1', 'perftest/weft_perftest.1')
