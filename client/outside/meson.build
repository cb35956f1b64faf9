agentjail_sources += files('bypass.cc', 'clipboard.cc', 'daemon_link.cc', 'relay.cc')
