agentjail_sources += files(
  'handover.cc',
  'launch.cc',
  'linux/confine.cc',
  'linux/mount_helper.cc',
  'linux/mount_tree.cc',
  'linux/namespaces.cc',
  'linux/private_network.cc',
  'linux/restrict.cc',
  'linux/thin_parent.cc',
  'shield.cc',
  'shield_flags.cc',
)
