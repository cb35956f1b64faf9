remote_sources += files(
  'archive.cc',
  'command.cc',
  'files.cc',
  'frames.cc',
  'home.cc',
  'idleness.cc',
  'pod.cc',
  'scrollback.cc',
  'server.cc',
)
