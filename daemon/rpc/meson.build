daemon_sources += files(
  'agent_sockets.cc',
  'agent_service.cc',
  'grpc_session.cc',
  'idle_timer.cc',
  'server.cc',
  'throttle.cc',
  'workers.cc',
)
