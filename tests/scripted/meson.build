if not hwloc.found()
  test('adapters', skip, args: 'built without hwloc', suite: 'protocol')
endif

scripted_tests = executable('scripted_tests', hwloc.found() ? 'adapters_test.cpp' : [], 'failover_test.cpp',
  'message_log_test.cpp', 'model_test.cpp', 'routes_test.cpp', 'simulation_test.cpp', 'stripes_test.cpp', 'wire_test.cpp',
  '../support/flaky.cpp',
  link_with: abi_library,
  dependencies: [catch_dep, scripted_dep, ucp_dep],
  override_options: test_options,
)
test('scripted transport', scripted_tests, suite: 'protocol', depends: hwloc_module, timeout: 240)
