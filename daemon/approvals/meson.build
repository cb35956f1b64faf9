daemon_sources += files(
  'approvals.cc',
  'dependencies.cc',
  'display.cc',
  'notifier.cc',
  'service.cc',
  'session_grants.cc',
  'store.cc',
  'tool_asks.cc',
)
