# Teams and collectives. They use UCP's public API and the services of ucs, and nothing else of the
# library.

# A fused multiply-add would give a complex product other bits on some processors.
reduction_library = static_library('weft_reduction', 'coll/reduction.cpp',
  include_directories: includes,
  cpp_args: '-ffp-contract=off',
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

collectives_library = static_library('weft_collectives',
  'api/communicators.cpp',
  'coll/algorithms.cpp',
  'coll/between_hosts.cpp',
  'coll/between_ranks.cpp',
  'coll/call.cpp',
  'coll/communicator.cpp',
  'coll/engine.cpp',
  'coll/hosts.cpp',
  'coll/messages.cpp',
  'coll/on_host_copies.cpp',
  'coll/on_host_reductions.cpp',
  'coll/segment.cpp',
  'coll/set_up.cpp',
  'coll/staging.cpp',
  'coll/task.cpp',
  'coll/tree.cpp',
  link_with: reduction_library,
  dependencies: ucs_dep,
  cpp_args: data_path_args + cpp.get_supported_arguments(
    # GCC takes a coroutine's frame in a unity build for a type that a header defines.
    '-Wno-subobject-linkage',
    # It also takes a frame's operator new, which is a template, for a mismatch of its operator delete.
    '-Wno-mismatched-new-delete',
    # Each coroutine starts with a switch, and an indirect jump is slow where speculation is restricted.
    '-fno-jump-tables',
    # Clang 14 can't assemble a coroutine with this check.
    '-fno-sanitize=function'),
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

team_library = static_library('weft_team',
  'address_exchange.cpp',
  'api/collectives.cpp',
  'api/members.cpp',
  'api/operations.cpp',
  'batches.cpp',
  'bootstrap.cpp',
  'collectives.cpp',
  'completion_thread.cpp',
  'formation.cpp',
  'groups.cpp',
  'handles.cpp',
  'launcher.cpp',
  'regions.cpp',
  'removal_notices.cpp',
  'roster.cpp',
  'table.cpp',
  'team.cpp',
  'transfers.cpp',
  link_with: collectives_library,
  dependencies: ucs_dep,
  cpp_args: data_path_args,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

# A team reaches each of these through a module that alone links it.
pmix = dependency('pmix', required: get_option('pmix'), include_type: 'system')
sodium = dependency('libsodium', required: get_option('sodium'))
team_modules = []
foreach name, library : {'pmix': pmix, 'sodium': sodium}
  if library.found()
    team_modules += shared_module('weft_' + name, name + '_module.c',
      include_directories: includes,
      dependencies: library,
      gnu_symbol_visibility: 'hidden',
      install: true,
      install_dir: private_libdir,
    )
  endif
endforeach
