policy_sources += files('environment.cc', 'names.cc', 'redact.cc')
