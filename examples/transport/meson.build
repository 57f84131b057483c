unix_transport = shared_module('unix', 'unix.c', 'unix_memory.c',
  name_prefix: '',
  include_directories: public_includes,
  gnu_symbol_visibility: 'hidden',
)
unix_transport_folder = meson.current_build_dir()
