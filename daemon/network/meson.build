daemon_sources += files(
  'async.cc',
  'connect_proxy.cc',
  'acceptor.cc',
  'egress.cc',
  'journal.cc',
  'loopback.cc',
  'name_server.cc',
  'namespace.cc',
  'network.cc',
  'package_managers.cc',
  'page_port.cc',
  'plan.cc',
  'port_bridge.cc',
  'proxy_client.cc',
  'proxy_tls.cc',
  'registry.cc',
  'relay.cc',
  'request_rewriter.cc',
  'resolver.cc',
  'sandbox_network.cc',
  'sockets.cc',
  'splice.cc',
  platform / 'namespace.cc',
  platform / 'tcp_calls.cc',
)
if platform == 'linux'
  daemon_sources += files('linux/listen_reports.cc', 'linux/redirect.cc')
endif
