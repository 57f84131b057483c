project('inih', 'c', version: '55')

# The options that ucs/config/file.cpp sets at run time in Debian's build. A line may be as long as
# the largest settings file.
inih_library = static_library('inih', 'ini.c',
  c_args: ['-DINI_USE_STACK=0', '-DINI_INITIAL_ALLOC=1048579', '-DINI_MAX_LINE=1048579',
           '-DINI_ALLOW_INLINE_COMMENTS=0', '-DINI_ALLOW_NO_VALUE=1'],
  pic: true,
)
inih_dep = declare_dependency(link_with: inih_library,
  include_directories: include_directories('.', is_system: true))
