daemon_sources += files(
  'audit_rows.cc',
  'handover_queue.cc',
  'kept.cc',
  'own_files.cc',
  'prepare.cc',
  'previews.cc',
  'registry.cc',
)
if platform == 'linux'
  daemon_sources += files('linux/nesting.cc', 'linux/syscall_filter.cc')
else
  daemon_sources += files('macos/linux_only.cc')
endif
