daemon_sources += files(
  'activation.cc',
  'borrowed_socket.cc',
  'keeper.cc',
  'keeper_link.cc',
  'protocol.cc',
  'state_watch.cc',
  platform / 'own_process.cc',
)
