# Transport modules: the sample as it is, as a network whose transfers end later, as version 1,
# and with each fault that Weft must refuse.

module_variants = {}
foreach name, change : {
  'network': 'changed.on_host = 0, changed.transfer = deferred_transfer',
  'future': 'changed.version = WEFT_TRANSPORT_VERSION + 1',
  'partial': 'changed.arm = NULL',
  'no_cancel': 'changed.cancel = NULL',
  'no_transfer': 'changed.transfer = NULL',
  'no_size': 'changed.read_from = 0',
  'absent': '*reason = "no such card", result = NULL',
}
  module_variants += {name: shared_module(name, 'variant.c',
    name_prefix: '',
    include_directories: includes,
    c_args: '-DCHANGE=' + change,
  )}
endforeach
subdir('version_1')

foreach name, module : {'the sample': unix_transport, 'a network': module_variants['network']}
  foreach job, program : {'conformance': conformance_tests, 'protocol': protocol_tests}
    test('@0@ on @1@ module'.format(job, name), isolated,
      args: [run_job, meson.project_build_root(), job],
      env: {'WEFT_TEST_MODULE': module.full_path()},
      depends: [program, module],
      suite: job == 'protocol' and name == 'a network' ? ['module', 'slow'] : 'module',
      timeout: 600,
    )
  endforeach
endforeach

test('conformance on a module of version 1', isolated,
  args: [run_job, meson.project_build_root(), 'conformance'],
  env: {'WEFT_TEST_MODULE': version_1_module.full_path()},
  depends: [conformance_tests, version_1_module],
  suite: 'module',
)

remote_memory_tests = executable('remote_memory_tests', 'remote_memory_test.cpp',
  link_with: [protocol_support, libucp, libucs],
  dependencies: [catch_dep, threads],
  override_options: test_options,
)
foreach name, run : {
  'the sample module': [unix_transport, '[remote]'],
  'a network module': [module_variants['network'], '[remote]'],
  'a module of version 1': [version_1_module, '[version1]'],
}
  test('paths of the bytes on ' + name, remote_memory_tests,
    args: run[1],
    env: {'WEFT_TEST_MODULE': run[0].full_path()},
    depends: [run[0], hwloc_module],
    suite: 'module',
  )
endforeach

test('finding modules', find_program('finding_test'),
  args: [weft_info, unix_transport, module_variants['future'], module_variants['partial'],
         module_variants['absent'], module_variants['no_cancel'], module_variants['no_transfer'],
         module_variants['no_size']],
  protocol: 'tap',
  suite: 'module',
)

if is_variable('mpi_programs')
  test('Open MPI on the sample module', mpi_job,
    args: ['--over', 'unix', weft_run, '4', mpi_programs['collectives']],
    env: {'WEFT_TLS': 'unix', 'WEFT_TRANSPORT_PATH': unix_transport_folder},
    kwargs: client_test + {'suite': 'module', 'depends': [client_test['depends'], unix_transport]},
  )
endif
