# The libfabric transport, on providers that need only loopback. See ../rdma for verbs;ofi_rxm.

if not libfabric.found()
  subdir_done()
endif

isolated = find_program('../../scripts/isolated')
strict_provider = shared_module('strict_provider', 'strict_provider.cpp',
  dependencies: libfabric.partial_dependency(compile_args: true, includes: true),
  override_options: ['optimization=0', 'b_lto=false', 'b_sanitize=none'],
)
strict = ['WEFT_TEST_PRELOAD=' + strict_provider.full_path()]

# A run is a job of run_job, a provider, a suite, and optionally settings.
runs = [
  ['conformance', 'tcp;ofi_rxm', 'ofi'],
  ['conformance', 'net', 'ofi'],
  ['conformance', 'udp;ofi_rxd', 'ofi'],
  ['conformance', 'tcp;ofi_rxm', 'ofi', strict],
  ['conformance', 'sockets', 'slow'],
  ['protocol', 'tcp;ofi_rxm', 'ofi'],
  ['protocol', 'net', 'ofi'],
  ['protocol', 'udp;ofi_rxd', 'ofi'],
  ['protocol', 'tcp;ofi_rxm', 'slow', strict],
  ['datatype', 'tcp;ofi_rxm', 'ofi'],
]
if 'clients' in rdma_jobs
  runs += [['clients', 'tcp;ofi_rxm', 'ofi'], ['clients', 'net', 'slow']]
endif

if resource_programs.length() != 0
  rdma_jobs += {'field': [field_tests, resource_programs]}
  runs += [['field', 'tcp;ofi_rxm', 'slow']]
endif

foreach run : runs
  test('@0@ on @1@@2@'.format(run[0], run[1], run.length() > 3 ? ', made strict' : ''), isolated,
    args: [run_job, meson.project_build_root(), run[0], 'ofi', run[1]],
    depends: [rdma_jobs[run[0]], ofi_modules, strict_provider, hwloc_module, libucp],
    env: run.get(3, []),
    suite: run[2],
    timeout: 900,
  )
endforeach

test('cases of libfabric alone', protocol_tests,
  args: '[ofi]',
  depends: [ofi_modules, hwloc_module],
  suite: 'ofi',
  timeout: 120,
)
