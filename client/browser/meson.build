agentjail_sources += files('browser.cc')
