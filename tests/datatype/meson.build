# Strided datatypes and device memory. The tests link the library's parts, to reach its cursor.

stand_in_driver = shared_library('cuda', 'stand_in_driver.cpp',
  include_directories: includes,
  soversion: '1',
  override_options: ['optimization=1'],
)

datatype_topics = ['device', 'pairing', 'strided']
datatype_sources = []
foreach topic : datatype_topics
  datatype_sources += topic + '_test.cpp'
endforeach

datatype_tests = executable('datatype_tests', datatype_sources,
  link_with: [
    # Optimised, because it visits every byte that the tests send.
    static_library('sample', 'sample.cpp', include_directories: includes,
      override_options: ['optimization=1']),
    protocol_support,
    abi_library,
    stand_in_driver,
  ],
  dependencies: [catch_dep, scripted_dep, ucp_dep],
  override_options: test_options,
)

foreach topic : datatype_topics
  test(topic, datatype_tests,
    args: ['--filenames-as-tags', '[#@0@_test]'.format(topic)],
    suite: 'datatype',
    depends: hwloc_module,
    timeout: 120,
  )
endforeach
