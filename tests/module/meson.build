# Transport modules: the sample as it is, as a network, and with each fault that Weft must refuse.

module_variants = {}
foreach name, change : {
  'network': 'changed.on_host = 0',
  'future': 'changed.version = WEFT_TRANSPORT_VERSION + 1',
  'partial': 'changed.arm = NULL',
  'absent': '*reason = "no such card", result = NULL',
}
  module_variants += {name: shared_module(name, 'variant.c',
    name_prefix: '',
    include_directories: includes,
    c_args: '-DCHANGE=' + change,
  )}
endforeach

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

test('finding modules', find_program('finding_test'),
  args: [weft_info, unix_transport, module_variants['future'], module_variants['partial'],
         module_variants['absent']],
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
