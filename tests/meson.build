catch2 = dependency('catch2', version: '<3', required: tests, include_type: 'system')
if not catch2.found()
  subdir_done()
endif

# The fuzzers' build also runs tests, whose own code needs no coverage counters. They slow it severalfold.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('cpp_args')
without_coverage = fuzzing ? ['-fno-sanitize=fuzzer-no-link'] : []

# FAST_COMPILE leaves out a try block per assertion. An exception then fails and ends the whole test case.
catch2 = declare_dependency(dependencies: catch2,
  compile_args: ['-DCATCH_CONFIG_FAST_COMPILE', without_coverage])

catch_main = static_library('catch_main', 'support/catch_main.cpp',
  include_directories: includes,
  dependencies: catch2,
  override_options: ['optimization=0', 'b_lto=false'],
)
catch_dep = declare_dependency(link_with: catch_main, dependencies: catch2,
  include_directories: includes)
# Test code gains nothing from the optimiser, and compiles several times faster without it.
test_options = ['optimization=0']

scripted_dep = declare_dependency(
  link_with: static_library('scripted', 'support/scripted.cpp', dependencies: ucs_dep,
    override_options: lightly_optimised),
  dependencies: transports_dep,
)

isolated = find_program('../scripts/isolated')
skip = find_program('support/skip')

subdir('unit')
subdir('conformance')
subdir('protocol')
subdir('scripted')
subdir('datatype')
subdir('field')
subdir('fuzz')
subdir('collectives')
subdir('abi')
subdir('tools')
subdir('clients')
subdir('hosts')
subdir('team')
subdir('rdma')
subdir('ofi')
subdir('module')
