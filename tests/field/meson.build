# What goes wrong in the field. docs/testing.md says which case covers which situation.

field_topics = ['containers', 'crowding', 'host_program', 'kills', 'silence']
field_sources = ['census.cpp', 'exchange.cpp', 'mixed_traffic.cpp']
foreach topic : field_topics
  field_sources += topic + '_test.cpp'
endforeach
black_box = {
  'link_with': [protocol_support, libucp, libucs],
  'dependencies': [catch_dep, threads, dl],
  'override_options': test_options,
}
field_tests = executable('field_tests', field_sources, kwargs: black_box)

field_env = {'WEFT_TEST_INFO': weft_info.full_path()}
field_needs = [hwloc_module, weft_info]
real_ucx = dependency('ucx', required: false, include_type: 'system')
if real_ucx.found()
  ucx_address = executable('ucx_address', 'ucx_address.c', dependencies: real_ucx,
    override_options: ['b_sanitize=none'])
  field_env += {'WEFT_TEST_UCX_ADDRESS': ucx_address.full_path()}
  field_needs += ucx_address
endif

foreach topic : field_topics
  test(topic, field_tests, args: ['--filenames-as-tags', '[#@0@_test]'.format(topic)],
    env: field_env, depends: field_needs, suite: 'field', timeout: 180)
endforeach
foreach name, topic : {'1000 kills': 'kills', 'a minute of silence': 'silence'}
  test(name, field_tests, args: ['--filenames-as-tags', '[#@0@_test]'.format(topic)],
    env: {'WEFT_TEST_LONG': '1'}, depends: field_needs, suite: 'slow', timeout: 900)
endforeach

# These count or replace the allocator's calls, as a sanitizer does.
resource_programs = []
if get_option('b_sanitize') == 'none'
  resource_programs += executable('resource_tests', 'census.cpp', 'interposer.cpp', 'socket_faults.cpp',
    'growth_test.cpp', 'locks_test.cpp', 'shortage_test.cpp', export_dynamic: true, kwargs: black_box)
  foreach topic : ['growth', 'locks', 'shortage']
    test(topic, resource_programs[0], args: ['--filenames-as-tags', '[#@0@_test]'.format(topic)],
      depends: hwloc_module, suite: 'field', timeout: 300)
  endforeach
  test('every allocation fails in turn', resource_programs[0], args: 'Whichever allocation fails*',
    env: {'WEFT_TEST_LONG': '1'}, depends: hwloc_module, suite: 'slow', timeout: 300)
  test('64 processes in 80 MiB', benchmarks['footprint'], args: ['64', '80'],
    env: {'WEFT_NET_DEVICES': 'lo'}, suite: 'field', is_parallel: false, timeout: 120)

  valgrind = find_program('valgrind', required: get_option('tests'))
  foreach transport : valgrind.found() ? ['sm', 'tcp'] : []
    test('under Valgrind on ' + transport, valgrind,
      args: ['--quiet', '--error-exitcode=1', '--leak-check=full', '--errors-for-leak-kinds=definite',
             halo],
      env: {'WEFT_TLS': transport, 'WEFT_NET_DEVICES': 'lo'}, suite: 'field', timeout: 120)
  endforeach
endif
