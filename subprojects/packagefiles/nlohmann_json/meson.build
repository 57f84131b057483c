project('nlohmann_json', version: '3.11.2')

headers_dep = declare_dependency(include_directories: include_directories('include', is_system: true))
