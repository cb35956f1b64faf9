# A target is NAME_fuzz.cc. NAME.seeds holds a first input on each line, with printf's escapes.
targets = {
  'capture': [],
  'command_line': [permish_flag_sources, shield_flag_sources, time_sources],
  'dns': [],
  'git_config': [],
  'grpc_session': [],
  'hook_payload': hook_payload_sources,
  'host_name': [],
  'http1': [],
  'ignore_rules': [],
  'page_query': [],
  'plain_text': [],
  'pod_stream': pod_stream_sources,
  'policy_file': [],
  'proxy_request': [],
  'registry_report': [],
  'registry_settings': [],
  'rule_pack': [],
  'settings_text': [],
  'shell': [],
  'stored_files': [],
  'tls_hello': [],
  'tool_output': [],
}
foreach name, client_sources : targets
  executable(
    name + '_fuzz',
    [name + '_fuzz.cc', client_sources],
    dependencies: [daemon, unit_support],
    link_args: '-fsanitize=fuzzer',
  )
endforeach
