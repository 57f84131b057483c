# Headers only: both are compiled in and hidden, so that Weft displaces no library of its host.
fmt_headers = dependency('fmt').partial_dependency(includes: true)
spdlog_headers = dependency('spdlog').partial_dependency(includes: true)

ucs_sources = files(
  'error.cpp',
)

ucs_library = static_library('weft_ucs', ucs_sources,
  include_directories: includes,
  dependencies: [fmt_headers, spdlog_headers, threads],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
ucs_dep = declare_dependency(link_with: ucs_library, include_directories: includes,
  dependencies: [fmt_headers, threads])
