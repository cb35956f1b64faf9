time_sources = files('times.cc')
ctl_sources = time_sources + files(
  'approvals.cc',
  'audit.cc',
  'child.cc',
  'command_line.cc',
  'command_tree.cc',
  'control_client.cc',
  'doctor.cc',
  'evidence.cc',
  'install.cc',
  'install_codex.cc',
  'install_file.cc',
  'install_hooks.cc',
  'install_shims.cc',
  'install_vscode.cc',
  'main.cc',
  'output.cc',
  'policy.cc',
  'settings_view.cc',
  'status.cc',
  'terminal.cc',
  'trust.cc',
  'ui.cc',
  'why.cc',
)
subdir('completion')
subdir('doctor')
subdir('service')
subdir('session')
ctl_dependencies = [base_crypto, client_rpc, stubs, json, dependency('CLI11')]

remote_sources = []
subdir('cloud')
subdir('pod')
remote = static_library(
  'remote',
  remote_sources,
  dependencies: [base_crypto, client_rpc, messages, json, dependency('libarchive')],
)
executable(
  'agentjailctl',
  ctl_sources,
  link_with: remote,
  dependencies: ctl_dependencies,
  # CLI11 is slow to compile, so smaller units keep an edit short.
  override_options: ['unity_size=@0@'.format(get_option('unity_size') / 2)],
  install: true,
)
