policy_sources += files('path_rule.cc')
