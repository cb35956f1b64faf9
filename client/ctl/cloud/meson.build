remote_sources += files(
  'attach.cc',
  'backend.cc',
  'cluster.cc',
  'launch.cc',
  'local_files.cc',
  'manifests.cc',
  'process.cc',
  'remote_session.cc',
  'session_pod.cc',
  'upload.cc',
)
