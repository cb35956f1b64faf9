daemon_sources += files(
  'keeper.cc',
  'keeper_link.cc',
  'protocol.cc',
  platform / 'own_process.cc',
)
