# In a folder of its own, since some cases load every module beside the one under test.
version_1_module = shared_module('version_1', '../variant.c',
  name_prefix: '',
  include_directories: includes,
  c_args: '-DCHANGE=result = as_version_1(&changed)',
)
