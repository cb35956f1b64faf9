daemon_sources += files(
  'evaluate.cc',
  'placeholder.cc',
  'prepare.cc',
  'project_view.cc',
  'recover.cc',
  'saver.cc',
  'shared_lock.cc',
  'state_files.cc',
  'state_record.cc',
  'state_view.cc',
  'unsaved.cc',
  'write_back.cc',
)
