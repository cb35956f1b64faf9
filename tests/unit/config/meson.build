sources = files(
  'audit_test.cc',
  'edit_test.cc',
  'floor_test.cc',
  'layers_test.cc',
  'parse_test.cc',
  'session_log_test.cc',
  'store_test.cc',
)
fixtures = '-DCONFIG_FIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures')
uses = [daemon, declare_dependency(compile_args: fixtures)]
