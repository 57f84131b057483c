project('weft', 'c', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: [
    'buildtype=release',
    'b_ndebug=if-release',
    'c_std=gnu11',
    'cpp_std=c++20',
    'warning_level=2',
    'pkgconfig.relocatable=true',
    # Each target is one translation unit: several times faster to build and to lint, and calls
    # within a layer can be inlined.
    'unity=on',
    'unity_size=100',
  ],
)

cpp = meson.get_compiler('cpp')

add_project_arguments('-D_GNU_SOURCE', '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  language: ['c', 'cpp'])
add_project_arguments(
  cpp.get_supported_arguments('-Wshadow',
    '-Wno-missing-field-initializers', '-ffunction-sections', '-fdata-sections',
    # It fuses loads of fields that were stored one by one, which stalls store forwarding.
    '-fno-tree-slp-vectorize'),
  language: 'cpp')

# Meson ignores a subproject's default for b_ndebug, and its own default keeps assertions in a release.
if meson.is_subproject() and get_option('buildtype') == 'release'
  add_project_arguments('-DNDEBUG', language: ['c', 'cpp'])
endif

# UBSan's check of virtual tables opens a pipe, and so fails the tests that run out of descriptors.
if get_option('b_sanitize').contains('undefined')
  add_project_arguments('-fno-sanitize=vptr', language: 'cpp')
endif

# Skylake and its successors decode a jump that crosses a 32-byte boundary afresh every time.
data_path_args = cpp.get_supported_arguments('-Wa,-mbranches-within-32B-boundaries')
# A square root is then one instruction, and needs no libm.
data_path_args += '-fno-math-errno'

# For code that is off the data path and slow to optimise. An unoptimised build stays as it is.
lightly_optimised = get_option('optimization') in ['2', '3'] ? ['optimization=1'] : []

# For code that sets up or makes system calls. Its size counts toward every process's memory.
compact = get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []

# A folder of its own, so that an installed UCX is never disturbed.
private_libdir = get_option('libdir') / 'weft'

public_includes = include_directories('include')
includes = [include_directories('.'), public_includes]
threads = dependency('threads')

# By this, a library in the build tree finds its modules.
configure_file(output: 'weft-build-root', configuration: {})

# A project that only links Weft gets only the libraries, unless it asks for more.
tools = get_option('tools').disable_auto_if(meson.is_subproject())
examples = get_option('examples').disable_auto_if(meson.is_subproject())
tests = get_option('tests').disable_auto_if(meson.is_subproject()).require(
  tools.allowed() and examples.allowed(), error_message: 'the tests need the tools and examples')

subdir('include')
subdir('ucs')
subdir('transports')
subdir('ucp')
subdir('team')
subdir('lib')
subdir('packaging')
if tools.allowed()
  subdir('tools')
endif
if examples.allowed()
  subdir('examples')
  subdir('benchmarks')
endif
if tests.allowed()
  subdir('tests')
endif
