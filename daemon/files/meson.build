daemon_sources += files(
  'copy_saver.cc',
  'directory_watch.cc',
  'file_guards.cc',
  'mount_helper.cc',
  'mount_repairer.cc',
  'quarantine.cc',
  'trigger_watch.cc',
)
