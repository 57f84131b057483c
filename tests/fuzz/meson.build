# The fuzzers, which scripts/fuzz builds and runs. Any other build has them only for the linter.

fuzzers = ['envelopes', 'frames', 'handshakes', 'messages', 'settings']
fuzzers += libfabric.found() ? ['fabric'] : []
fuzzers += sodium.found() ? ['team'] : []

built_fuzzers = []
foreach name : fuzzers
  built_fuzzers += build_target('fuzz_' + name, 'entry.cpp', name + '.cpp',
    target_type: fuzzing ? 'executable' : 'static_library',
    link_with: [team_library, abi_library],
    link_args: '-fsanitize=fuzzer',
    dependencies: [scripted_dep, ucp_dep, libfabric.partial_dependency(compile_args: true, includes: true)],
    build_by_default: false,
  )
endforeach
if fuzzing
  alias_target('fuzzers', built_fuzzers + ofi_modules + team_modules + hwloc_module)
endif
