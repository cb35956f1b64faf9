policy_sources += files('file_clauses.cc', 'network_clauses.cc', 'profile.cc', 'writer.cc')
