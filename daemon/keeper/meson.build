daemon_sources += files(
  'keeper.cc',
  'keeper_link.cc',
)
