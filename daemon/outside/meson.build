daemon_sources += files(
  'caller.cc',
  'clipboard.cc',
  'commands.cc',
  'editor.cc',
  'outside.cc',
  'process.cc',
  'wiring.cc',
)
