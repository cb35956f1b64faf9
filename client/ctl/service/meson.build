fs = import('fs')
configure_file(
  input: 'definitions.h.in',
  output: 'definitions.h',
  configuration: {
    'SOCKET_UNIT': fs.read('../../../systemd/agentjail.socket'),
    'SERVICE_UNIT': fs.read('../../../systemd/agentjail.service'),
    'LAUNCH_AGENT': fs.read('../../../launchd/local.agentjail.daemon.plist'),
  },
)
ctl_sources += files('managers.cc', 'service.cc')
