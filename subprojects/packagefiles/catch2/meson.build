project('catch2', version: '2.13.10')

headers_dep = declare_dependency(include_directories: include_directories('single_include', is_system: true))
