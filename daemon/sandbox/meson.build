daemon_sources += files(
  'audit_rows.cc',
  'handover_queue.cc',
  'kept.cc',
  'nesting.cc',
  'own_files.cc',
  'prepare.cc',
  'previews.cc',
  'registry.cc',
  'syscall_filter.cc',
)
