policy_sources += files(
  'address.cc',
  'dns_message.cc',
  'host_pattern.cc',
  'judge_host.cc',
  'name_table.cc',
  'opening.cc',
  'registry_report.cc',
  'resolver_files.cc',
  'upstream_proxy.cc',
)
