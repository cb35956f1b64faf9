agentjail_sources += files(
  'permish.cc',
  'permish_flags.cc',
)
