sources = files('agent_sockets_test.cc', 'shared_state_test.cc')

# Only the parts under test, since ThreadSanitizer needs a build of its own.
parts = []
foreach folder : ['approvals', 'asio', 'audit', 'config', 'host', 'rpc']
  parts += daemon_parts[folder]
endforeach
uses = [daemon_dependencies, declare_dependency(link_with: parts, link_args: '-Wl,--gc-sections')]
