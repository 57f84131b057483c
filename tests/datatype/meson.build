# Strided datatypes and device memory. The tests link the library's parts, to reach its cursor.

stand_in_driver = shared_library('cuda', 'stand_in_driver.cpp',
  include_directories: includes,
  soversion: '1',
  override_options: ['optimization=1'],
)

gpu_support = static_library('gpu', 'gpu.cpp', cuda_program,
  include_directories: includes,
  dependencies: dl,
  override_options: test_options,
)

cuda_flag = '-DWEFT_HAS_CUDA=@0@'.format(has_cuda)
datatype_topics = ['pairing', 'strided'] + (has_cuda ? ['device', 'staging'] : [])
datatype_sources = []
foreach topic : datatype_topics
  datatype_sources += topic + '_test.cpp'
endforeach

datatype_tests = executable('datatype_tests', datatype_sources,
  cpp_args: cuda_flag,
  link_with: [
    # Optimised, because it visits every byte that the tests send.
    static_library('sample', 'sample.cpp', include_directories: includes, cpp_args: cuda_flag,
      override_options: ['optimization=1']),
    gpu_support,
    protocol_support,
    abi_library,
  ],
  link_depends: stand_in_driver,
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

if not has_cuda
  test('device', skip, args: 'built without CUDA', suite: 'datatype')
  subdir_done()
endif

driver_tests = executable('driver_tests', 'driver_test.cpp',
  link_with: [gpu_support, protocol_support, libucp, libucs],
  link_depends: stand_in_driver,
  dependencies: [catch_dep, dl],
  override_options: test_options,
)

test('driver', driver_tests,
  args: '~[absent]',
  env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
  depends: [stand_in_driver, hwloc_module, team_modules],
  suite: 'datatype',
)

test('on a GPU', find_program('on_gpu'), args: [datatype_tests, driver_tests],
  depends: [hwloc_module, team_modules],
  suite: 'datatype',
  timeout: 600,
)

# The stand-in is not in `depends`, since that would put it on the library path.
test('no driver', driver_tests, args: '[absent]', depends: hwloc_module, suite: 'datatype')

# A sanitizer's runtime refers to dlopen.
if get_option('b_sanitize') == 'none'
  test('a program without CUDA',
    executable('host_only', 'host_only.c', include_directories: includes, link_with: [libucp, libucs]),
    env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
    depends: [stand_in_driver, hwloc_module],
    suite: 'datatype',
  )
endif
