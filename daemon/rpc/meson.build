daemon_sources += files(
  'agent_service.cc',
  'server.cc',
)
