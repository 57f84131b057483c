# The transport is in the library, and reaches libibverbs through a module that alone links it.
ibverbs = dependency('libibverbs', version: '>=1.12.35', required: get_option('verbs'))
verbs_sources = files('verbs/absent.cpp')
verbs_modules = []
if ibverbs.found()
  verbs_sources = files(
    'verbs/address_handles.cpp',
    'verbs/buffers.cpp',
    'verbs/channel.cpp',
    'verbs/copier.cpp',
    'verbs/device.cpp',
    'verbs/exposures.cpp',
    'verbs/library.cpp',
    'verbs/memory.cpp',
    'verbs/port.cpp',
    'verbs/queue_pair.cpp',
    'verbs/rc_channel.cpp',
    'verbs/rc_rdma.cpp',
    'verbs/rc_resources.cpp',
    'verbs/ud.cpp',
    'verbs/ud_queue_pair.cpp',
    'verbs/verbs.cpp',
  )
  verbs_modules += shared_module('weft_verbs', 'verbs/module.c',
    include_directories: includes,
    dependencies: ibverbs,
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: private_libdir,
  )
endif

# The same for libfabric.
libfabric = dependency('libfabric', version: '>=1.15', required: get_option('ofi'))
ofi_sources = files('ofi/absent.cpp')
ofi_modules = []
if libfabric.found()
  ofi_sources = files(
    'ofi/buffers.cpp',
    'ofi/channel.cpp',
    'ofi/copier.cpp',
    'ofi/endpoint.cpp',
    'ofi/environment.cpp',
    'ofi/exposures.cpp',
    'ofi/fabric.cpp',
    'ofi/library.cpp',
    'ofi/listener.cpp',
    'ofi/ofi.cpp',
    'ofi/port.cpp',
    'ofi/providers.cpp',
    'ofi/regions.cpp',
    'ofi/rma.cpp',
  )
  ofi_modules += shared_module('weft_ofi', 'ofi/module.c',
    include_directories: includes,
    dependencies: libfabric,
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: private_libdir,
  )
endif

# It needs no toolkit: the transport opens the installed driver.
has_cuda = get_option('cuda').allowed()

layer = {'cpp_args': data_path_args, 'gnu_symbol_visibility': 'inlineshidden', 'pic': true}

uct_library = static_library('weft_uct',
  '../uct/accelerator.cpp',
  '../uct/alert.cpp',
  '../uct/registration_cache.cpp',
  '../uct/unmap_monitor.cpp',
  dependencies: ucs_dep,
  kwargs: layer,
)

fabric_library = static_library('weft_fabric',
  'fabric/channel.cpp',
  'fabric/exit_flush.cpp',
  'fabric/link.cpp',
  'fabric/lossless_channel.cpp',
  'fabric/lossy_channel.cpp',
  'fabric/port.cpp',
  link_with: uct_library,
  dependencies: ucs_dep,
  kwargs: layer,
)

ofi_library = static_library('weft_libfabric',
  'ofi/settings.cpp',
  ofi_sources,
  link_with: fabric_library,
  dependencies: [ucs_dep, libfabric.partial_dependency(kwargs: only_headers)],
  kwargs: layer,
)

verbs_library = static_library('weft_rdma',
  'verbs/settings.cpp',
  verbs_sources,
  link_with: fabric_library,
  dependencies: [ucs_dep, ibverbs.partial_dependency(kwargs: only_headers)],
  kwargs: layer,
)

transports_library = static_library('weft_transports',
  has_cuda ? ['cuda/cuda.cpp', 'cuda/gpu.cpp'] : 'cuda/absent.cpp',
  'local/copy_batch.cpp',
  'local/single_copy.cpp',
  'module/domain.cpp',
  'module/module.cpp',
  'module/remote_memory.cpp',
  'registry.cpp',
  'self/self.cpp',
  'shm/cache_gauge.cpp',
  'shm/channel.cpp',
  'shm/doorbell.cpp',
  'shm/job.cpp',
  'shm/liveness_monitor.cpp',
  'shm/memory.cpp',
  'shm/peer_process.cpp',
  'shm/port.cpp',
  'shm/segment.cpp',
  'shm/settings.cpp',
  'shm/shared_queue.cpp',
  'shm/shm.cpp',
  'tcp/channel.cpp',
  'tcp/connect_attempt.cpp',
  'tcp/connector.cpp',
  'tcp/dead_host_detector.cpp',
  'tcp/device.cpp',
  'tcp/linger.cpp',
  'tcp/port.cpp',
  'tcp/reader.cpp',
  'tcp/settings.cpp',
  'tcp/tcp.cpp',
  'tcp/writer.cpp',
  link_with: [ofi_library, verbs_library],
  dependencies: ucs_dep,
  kwargs: layer,
)
transports_dep = declare_dependency(link_with: transports_library, dependencies: ucs_dep)
