daemon_sources += files(
  'evaluate.cc',
  'prepare.cc',
  'project_view.cc',
  'saver.cc',
  'state_view.cc',
  'write_back.cc',
)
