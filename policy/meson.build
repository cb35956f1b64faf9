policy_dependencies = [base, messages, json, re2, yaml]
policy_dependencies += [base_crypto, dependency('tomlplusplus')]

# One library a folder, so that a unity build compiles each folder as one file.
policy_libraries = [static_library('policy', 'host.cc', dependencies: policy_dependencies)]
foreach folder : ['agents', 'config', 'evidence', 'files', 'launch', 'network', 'rules', 'seatbelt', 'secrets', 'shell']
  policy_sources = []
  subdir(folder)
  if policy_sources.length() > 0
    policy_libraries += static_library(folder, policy_sources, dependencies: policy_dependencies)
  endif
endforeach

policy = declare_dependency(link_with: policy_libraries, dependencies: policy_dependencies)
