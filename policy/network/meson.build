policy_sources += files('address.cc', 'host_pattern.cc', 'judge_host.cc')
