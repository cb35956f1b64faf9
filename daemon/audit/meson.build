daemon_sources += files(
  'audit_log.cc',
  'audit_reader.cc',
  'audit_spool.cc',
  'audit_writer.cc',
  'body_pieces.cc',
  'body_store.cc',
  'database.cc',
  'row_ages.cc',
  'stored_row.cc',
)
