conformance_tests = executable('conformance_tests',
  'bulk_test.cpp', 'gather_test.cpp', 'messages_test.cpp', 'shm_test.cpp', 'station.cpp',
  dependencies: [catch_dep, scripted_dep],
  override_options: test_options,
)
test('conformance', conformance_tests, suite: 'conformance', timeout: 240)
