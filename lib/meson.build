# The shared libraries that stand in for UCX's, under the same sonames.

exports_map = files('exports.map')
exports_link_args = ['-Wl,--version-script=' + (meson.current_source_dir() / 'exports.map')]

stand_in = {
  'soversion': '0',
  'include_directories': public_includes,
  'link_args': exports_link_args,
  'link_depends': exports_map,
  'install': true,
  'install_dir': private_libdir,
}

# For C on the data path. The second option is explained in the top folder's meson.build.
data_path_c_args = meson.get_compiler('c').get_supported_arguments(
  '-Wno-missing-field-initializers', '-fno-tree-slp-vectorize')

libucs = shared_library('ucs',
  'ucs/async.c', 'ucs/log.c', 'ucs/names.c', 'ucs/status.c', 'ucs/ucc.c', kwargs: stand_in)
libucm = shared_library('ucm', 'ucm/events.c', 'ucm/open_mpi_4.c',
  dependencies: dl, kwargs: stand_in)

# This makes an RPATH, which unlike a RUNPATH wins over an LD_LIBRARY_PATH that leads to UCX.
beside_itself = ['-Wl,--disable-new-dtags']

# Teams call this library's own UCP functions directly, even if another libucp is loaded too.
own_calls = ['-Wl,-Bsymbolic-functions']

# The C++ runtime is linked in and hidden, so that Weft displaces no library of its host. Its unwinder
# aborts at a foreign frame that has a clean-up, so nothing may throw through `std::call_once` or out
# of a callback that another library runs.
libucp = shared_library('ucp', 'ucp/client_log.cpp',
  # A template's code lies in the first of these that uses it. With the teams last, and verbs and
  # libfabric behind them, a process that uses none of those never maps their pages.
  link_whole: [abi_library, ucp_library, transports_library, uct_library, ucs_library, text_library,
               collectives_library, team_library],
  # A client that opens only this one looks up the names of libucs through it.
  link_with: libucs,
  dependencies: ucp_dep,
  install_rpath: '$ORIGIN',
  kwargs: stand_in + {
    # It stays loaded, since the thread that watches unmaps lasts as long as the process.
    'link_args': exports_link_args + ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections',
                                      '-Wl,-z,nodelete'] + beside_itself + own_calls,
  },
)

libuct = shared_library('uct', 'uct/components.c', 'uct/unsupported.c',
  link_with: [libucp, libucs],
  install_rpath: '$ORIGIN',
  kwargs: stand_in + {'link_args': exports_link_args + beside_itself},
)

libucc = shared_library('ucc',
  'ucc/arguments.c',
  'ucc/context.c',
  'ucc/library.c',
  'ucc/open_mpi_5.c',
  'ucc/requests.c',
  'ucc/team.c',
  'ucc/unsupported.c',
  c_args: data_path_c_args,
  link_with: [libucp, libucs],
  dependencies: [threads, dl],
  install_rpath: '$ORIGIN',
  kwargs: stand_in + {'soversion': '1', 'link_args': exports_link_args + beside_itself},
)

# It uses Open MPI's internal headers, which Debian's packages have.
open_mpi_4 = dependency('ompi', version: ['>=4.1', '<4.2'], include_type: 'system',
  required: get_option('open_mpi'))
open_mpi_modules = []
if open_mpi_4.found() and get_option('open_mpi').require(
    meson.get_compiler('c').has_header('opal/mca/btl/btl.h', dependencies: open_mpi_4),
    error_message: 'the internal headers of Open MPI are missing').allowed()
  open_mpi_module = {
    'include_directories': public_includes,
    'link_with': [libucp, libucs],
    'dependencies': [open_mpi_4, threads, dl],
    'override_options': ['unity=off'],
    'gnu_symbol_visibility': 'hidden',
    'install': true,
    'install_dir': private_libdir,
    'install_rpath': '$ORIGIN',
  }
  open_mpi_modules += shared_module('weft_open_mpi',
    'open_mpi/btl.c', 'open_mpi/install.c', 'open_mpi/transfers.c', kwargs: open_mpi_module)
  open_mpi_modules += shared_module('mca_coll_weft',
    'open_mpi/coll/buffer.c',
    'open_mpi/coll/component.c',
    'open_mpi/coll/copies.c',
    'open_mpi/coll/messenger.c',
    'open_mpi/coll/reductions.c',
    name_prefix: '',
    c_args: data_path_c_args,
    kwargs: open_mpi_module,
  )
endif
