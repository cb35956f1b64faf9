sources = files('base_test.cc', 'file_rules_test.cc', 'git_config_test.cc', 'grants_test.cc', 'mount_plan_test.cc', 'tree_search_test.cc')
uses = [daemon]
