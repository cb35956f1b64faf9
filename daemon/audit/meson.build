daemon_sources += files(
  'audit_log.cc',
  'audit_reader.cc',
  'audit_spool.cc',
  'audit_writer.cc',
  'database.cc',
  'stored_row.cc',
)
