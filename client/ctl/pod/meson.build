pod_stream_sources = files('frames.cc', 'scrollback.cc')
remote_sources += pod_stream_sources + files(
  'archive.cc',
  'command.cc',
  'files.cc',
  'home.cc',
  'idleness.cc',
  'pod.cc',
  'server.cc',
)
