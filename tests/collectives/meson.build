# The engine and libucc in one process. ../clients and ../team run the same trials between processes.

trials = static_library('trials', 'reference.c', 'trial.c', include_directories: public_includes)

collectives_tests = executable('collectives_tests', 'engine_test.cpp', 'simulation.cpp',
  link_with: [trials, collectives_library, protocol_support, abi_library],
  dependencies: [catch_dep, ucp_dep],
  override_options: test_options,
)
test('collectives', isolated, args: collectives_tests, suite: 'collectives', timeout: 120,
  depends: hwloc_module)

ucc_tests = executable('ucc_tests', 'ucc_test.cpp',
  link_with: [trials, protocol_support, libucc, libucp, libucs],
  dependencies: [catch_dep, threads],
  override_options: test_options,
)
test('ucc', isolated, args: ucc_tests, suite: 'collectives', is_parallel: false)
test('ucc over TCP', isolated, args: ucc_tests, env: ['WEFT_TLS=tcp'], suite: 'collectives',
  is_parallel: false)
