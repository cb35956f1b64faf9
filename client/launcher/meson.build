shield_flag_sources = files('shield_flags.cc')
agentjail_sources += shield_flag_sources + files(
  'handover.cc',
  'launch.cc',
  'session_launch.cc',
  'shield.cc',
)
confinement_sources = {'macos': files('macos/platform.cc')}
confinement_sources += {'linux': files(
  'linux/confine.cc',
  'linux/in_place.cc',
  'linux/mount_helper.cc',
  'linux/mount_tree.cc',
  'linux/namespaces.cc',
  'linux/platform.cc',
  'linux/private_network.cc',
  'linux/restrict.cc',
  'linux/ruleset.cc',
  'linux/supervisor/call.cc',
  'linux/supervisor/caller_sockets.cc',
  'linux/supervisor/domains.cc',
  'linux/supervisor/family.cc',
  'linux/supervisor/file_calls.cc',
  'linux/supervisor/listeners.cc',
  'linux/supervisor/locate.cc',
  'linux/supervisor/metadata_calls.cc',
  'linux/supervisor/path_table.cc',
  'linux/supervisor/restarts.cc',
  'linux/supervisor/signal_calls.cc',
  'linux/supervisor/socket_calls.cc',
  'linux/supervisor/supervisor.cc',
  'linux/supervisor/tracer.cc',
  'linux/thin_parent.cc',
)}
