agentjail_sources += files('netproxy.cc')
