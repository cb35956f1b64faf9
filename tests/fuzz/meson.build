# A target is NAME_fuzz.cc. NAME.seeds holds a first input on each line, with printf's escapes.
foreach name : [
  'capture',
  'dns',
  'git_config',
  'grpc_session',
  'host_name',
  'http1',
  'ignore_rules',
  'page_query',
  'policy_file',
  'proxy_request',
  'registry_report',
  'registry_settings',
  'shell',
  'tls_hello',
]
  executable(
    name + '_fuzz',
    name + '_fuzz.cc',
    dependencies: [daemon, unit_support],
    link_args: '-fsanitize=fuzzer',
  )
endforeach
