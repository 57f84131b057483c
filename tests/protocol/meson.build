# Black-box tests: they use the public C API and link the shared libraries, as a client does.

# Optimised, because it fills and checks every byte that the tests send.
protocol_support = static_library('protocol_support',
  'support/buffer.cpp',
  'support/generic_type.cpp',
  'support/inbox.cpp',
  'support/link.cpp',
  'support/listener.cpp',
  'support/objects.cpp',
  'support/operation.cpp',
  'support/output.cpp',
  'support/process.cpp',
  'support/region.cpp',
  'support/socket.cpp',
  'support/variant.cpp',
  include_directories: includes,
  cpp_args: without_coverage,
  override_options: ['optimization=1', 'b_lto=false'],
)

protocol_topics = [
  'address',
  'am',
  'completion',
  'datatype',
  'diagnostics',
  'failure',
  'listener',
  'loss',
  'matching',
  'memory',
  'minor_calls',
  'one_sided',
  'progress_thread',
  'query',
  'recall',
  'reentry',
  'request',
  'runtime',
  'sgl',
  'shutdown',
  'single_copy',
  'stream',
  'tag',
  'tcp',
  'thread',
  'unhonoured',
  'wakeup',
]

protocol_sources = ['large_test.cpp', 'ofi_test.cpp', 'liveness_test.cpp', 'rails_test.cpp',
                    'rdma_test.cpp']
foreach topic : protocol_topics
  protocol_sources += topic + '_test.cpp'
endforeach

protocol_tests = executable('protocol_tests', protocol_sources,
  link_with: [protocol_support, libucp, libucs],
  dependencies: [catch_dep, threads],
  override_options: test_options,
)

foreach topic : protocol_topics
  test(topic, protocol_tests,
    args: ['--filenames-as-tags', '[#@0@_test]'.format(topic)],
    suite: 'protocol',
    depends: hwloc_module,
    timeout: 120,
  )
endforeach

test('large_messages', protocol_tests,
  args: ['--filenames-as-tags', '[#large_test]'],
  suite: ['large', 'slow'],
  depends: hwloc_module,
  is_parallel: false,
  timeout: 600,
)
