policy_sources = files('host.cc')
subdir('agents')
subdir('config')
subdir('files')
subdir('network')
subdir('rules')
subdir('secrets')
subdir('shell')

policy_dependencies = [base, messages, json, re2, yaml]
policy = declare_dependency(
  link_with: static_library('policy', policy_sources, dependencies: policy_dependencies),
  dependencies: policy_dependencies,
)
