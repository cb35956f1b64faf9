sources = files(
  'host_pattern_test.cc',
  'judge_host_test.cc',
  'settings_test.cc',
  'wire_formats_test.cc',
)
uses = [dependency('openssl')]
