# Teams. They use UCP's public API and the services of ucs, and nothing else of the library.
team_library = static_library('weft_team',
  'address_exchange.cpp',
  'api/members.cpp',
  'api/operations.cpp',
  'batches.cpp',
  'bootstrap.cpp',
  'collectives.cpp',
  'completion_thread.cpp',
  'formation.cpp',
  'handles.cpp',
  'launcher.cpp',
  'regions.cpp',
  'removal_notices.cpp',
  'roster.cpp',
  'table.cpp',
  'team.cpp',
  'transfers.cpp',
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
