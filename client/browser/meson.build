agentjail_sources += files()
