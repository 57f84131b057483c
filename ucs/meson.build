# Headers only: both are compiled in and hidden, so that Weft displaces no library of its host.
only_headers = {'compile_args': true, 'includes': true}
fmt_headers = dependency('fmt', version: '>=9', include_type: 'system').partial_dependency(
  kwargs: only_headers)
spdlog_headers = dependency('spdlog', version: '>=1.10', include_type: 'system').partial_dependency(
  kwargs: only_headers)

# inih is linked statically, for the same reason. Its options can be set at run time only in Debian's
# build, so any other system gets the wrap, which has them compiled in.
inih = cpp.find_library('inih', static: true, required: false)
if inih.found() and cpp.has_header_symbol('ini.h', 'ini_max_line')
  inih = declare_dependency(dependencies: inih, compile_args: '-DWEFT_INIH_HAS_VARIABLES')
else
  inih = subproject('inih').get_variable('inih_dep')
endif

dl = cpp.find_library('dl', required: false)

ucs_sources = files(
  'biased_lock.cpp',
  'close_on_fork.cpp',
  'config/file.cpp',
  'config/name_list.cpp',
  'config/number.cpp',
  'config/print.cpp',
  'config/source.cpp',
  'config/syntax.cpp',
  'config/table_base.cpp',
  'config/text.cpp',
  'config/ucx_names.cpp',
  'config/unknown.cpp',
  'error.cpp',
  'events.cpp',
  'fd.cpp',
  'host.cpp',
  'inspector.cpp',
  'installation.cpp',
  'log_settings.cpp',
  'memory_map.cpp',
  'net/acceptor.cpp',
  'net/handshake.cpp',
  'net/interfaces.cpp',
  'net/peer_user.cpp',
  'net/socket.cpp',
  'net/socket_address.cpp',
  'pool.cpp',
  'profile/session.cpp',
  'profile/span.cpp',
  'profile/trace.cpp',
  'program.cpp',
  'seccomp.cpp',
  'service.cpp',
  'shared_library.cpp',
  'sysv.cpp',
  'thread.cpp',
  'topology/cpu_set.cpp',
  'topology/discover.cpp',
  'topology/topology.cpp',
)

# Apart, since these two hold the implementations of fmt and spdlog, which are off the data path
# and slow to optimise.
text_library = static_library('weft_text', 'format.cpp', 'log.cpp',
  include_directories: includes,
  dependencies: [fmt_headers, spdlog_headers, threads],
  override_options: lightly_optimised,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

# The copy loops are the part of ucs that is on the data path.
copy_library = static_library('weft_copy', 'copy.cpp', 'rows.cpp',
  include_directories: includes,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

ucs_library = static_library('weft_ucs', ucs_sources,
  link_with: [text_library, copy_library],
  override_options: compact,
  include_directories: includes,
  cpp_args: [
    '-DWEFT_BINDIR="@0@"'.format(get_option('bindir')),
    '-DWEFT_LIBDIR="@0@"'.format(private_libdir),
    '-DWEFT_SYSCONFDIR="@0@"'.format(get_option('sysconfdir')),
  ],
  dependencies: [fmt_headers, inih, threads, dl],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
ucs_dep = declare_dependency(link_with: ucs_library, include_directories: includes,
  dependencies: [fmt_headers, threads, dl])

hwloc = dependency('hwloc', version: '>=2.1', required: get_option('hwloc'))
hwloc_module = []
if hwloc.found()
  hwloc_module += shared_module('weft_hwloc', 'topology/module.c',
    include_directories: includes,
    dependencies: hwloc,
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: private_libdir,
  )
endif
