permish_flag_sources = files('permish_flags.cc')
agentjail_sources += permish_flag_sources + files('permish.cc')
