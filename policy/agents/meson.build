policy_sources += files()
