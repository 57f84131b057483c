# The libfabric transport, on providers that need only loopback. See ../rdma for verbs;ofi_rxm.
# What it shares with verbs is tested in ../unit/fabric_test.cpp.

if not libfabric.found()
  test('ofi', skip, args: 'built without libfabric', suite: 'ofi')
  subdir_done()
endif

strict_provider = shared_module('strict_provider', 'strict_provider.cpp',
  dependencies: libfabric.partial_dependency(compile_args: true, includes: true),
  override_options: ['optimization=0', 'b_lto=false', 'b_sanitize=none'],
)
strict = ['WEFT_TEST_PRELOAD=' + strict_provider.full_path()]

# A run is a job of run_job, a provider, whether it is slow, and optionally settings.
rdma_jobs += {'tags': protocol_tests}
runs = [
  ['conformance', 'net', []],
  ['conformance', 'udp;ofi_rxd', []],
  ['conformance', 'tcp;ofi_rxm', [], strict],
  ['conformance', 'tcp;ofi_rxm', ['slow']],
  ['conformance', 'sockets', ['slow']],
  ['tags', 'net', []],
  ['protocol', 'tcp;ofi_rxm', ['slow']],
  ['protocol', 'net', ['slow']],
  ['protocol', 'udp;ofi_rxd', ['slow']],
  ['protocol', 'tcp;ofi_rxm', ['slow'], strict],
  ['datatype', 'tcp;ofi_rxm', ['slow']],
]
if 'clients' in rdma_jobs
  runs += [['clients', 'tcp;ofi_rxm', []], ['clients', 'net', ['slow']]]
endif

if resource_programs.length() != 0
  rdma_jobs += {'field': [field_tests, resource_programs]}
  runs += [['field', 'tcp;ofi_rxm', ['slow']]]
endif

foreach run : runs
  test('@0@ on @1@@2@'.format(run[0], run[1], run.length() > 3 ? ', made strict' : ''), isolated,
    args: [run_job, meson.project_build_root(), run[0], 'ofi', run[1]],
    depends: [rdma_jobs[run[0]], ofi_modules, strict_provider, hwloc_module, libucp],
    env: run.get(3, []),
    suite: ['ofi'] + run[2],
    timeout: 900,
  )
endforeach

test('cases of libfabric alone', protocol_tests,
  args: '[ofi]',
  depends: [ofi_modules, hwloc_module],
  suite: 'ofi',
  timeout: 120,
)

test('cases of libfabric alone, made strict', isolated,
  args: ['env', 'LD_PRELOAD=' + strict_provider.full_path(), protocol_tests, '[strict]'],
  depends: [ofi_modules, strict_provider, hwloc_module],
  suite: 'ofi',
  timeout: 120,
)
