policy_sources += files('grants.cc', 'guarded_paths.cc')
